schedule: {cron: "0 0 1 * * ?", timezone: Asia/Shanghai}
tasks:
  load:
    shell: echo "orders of ${system.biz.date}"
