# sousa plan examples/weekly-report/weekly-report.yaml --at 2024-03-12
name: weekly-report
description: Needs two daily workflows on each day of last week, and itself last Tuesday.
schedule: {cron: "0 0 6 ? * TUE", timezone: Asia/Shanghai}
tasks:
  inputs:
    wait_for:
      all:
        - {workflow: daily-sales, period: last_week}
        - {workflow: daily-stock, period: last_week}
        - {workflow: weekly-report, period: last_tuesday}
  report:
    after: inputs
    shell: echo "report for $[week_first_day(yyyy-MM-dd,-1)] to $[week_last_day(yyyy-MM-dd,-1)]"
