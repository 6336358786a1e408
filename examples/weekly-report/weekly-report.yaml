# sousa apply examples/weekly-report
# sousa trigger weekly-report --at "2024-03-12 06:00" && sousa why weekly-report
# sousa backfill orders --from 2024-03-04 --to 2024-03-10
# sousa backfill stock --from 2024-03-04 --to 2024-03-10
name: weekly-report
description: Needs two daily workflows on each day of last week, and itself last Tuesday.
schedule: {cron: "0 0 6 ? * TUE", timezone: Asia/Shanghai}
deadline: "08:00"
tasks:
  inputs:
    wait_for:
      all:
        - {workflow: orders, period: last_week}
        - {workflow: stock, period: last_week}
        - {workflow: weekly-report, period: last_tuesday}
  report:
    after: inputs
    shell: echo "report for $[week_first_day(yyyy-MM-dd,-1)] to $[week_last_day(yyyy-MM-dd,-1)]"
