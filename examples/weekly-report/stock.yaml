schedule: {cron: "0 0 2 * * ?", timezone: Asia/Shanghai}
tasks:
  count:
    shell: echo "stock of ${system.biz.date}"
