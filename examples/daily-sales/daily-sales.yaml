# sousa run examples/daily-sales/daily-sales.yaml
#
# Needs bash and python3, and writes only below work/ beside this file.
name: daily-sales
description: Loads yesterday's orders, totals them by region and publishes a report.
timezone: Asia/Shanghai
params:
  day: $[yyyy-MM-dd-1]
  folder: work/${day}
  tolerated_bad_percent: 2
defaults:
  timeout: 5m

tasks:
  extract:
    description: Stands in for an export from the shop's database.
    shell: |
      mkdir -p "${folder}"
      python3 make_orders.py "${day}" > "${folder}/orders.csv"
      rows=$(($(wc -l < "${folder}/orders.csv") - 1))
      echo "exported ${rows} orders of ${day}"
      echo "rows=${rows}" >> "$SOUSA_OUTPUT"
    retries: 2
    retry_interval: 10s

  clean:
    description: Drops orders with no amount, and splits the rest by region.
    after: extract
    python: |
      import csv, json, os

      regions, bad = {}, 0
      with open("${folder}/orders.csv") as orders:
          for order in csv.DictReader(orders):
              if order["cents"]:
                  regions.setdefault(order["region"], []).append(order["cents"])
              else:
                  bad += 1
      for region, amounts in regions.items():
          with open(f"${folder}/{region}.txt", "w") as file:
              print(*amounts, sep="\n", file=file)

      print(f"dropped {bad} of ${rows} orders")
      with open(os.environ["SOUSA_OUTPUT"], "a") as outputs:
          print(f"bad={bad}", file=outputs)
          print(f"regions={json.dumps(sorted(regions))}", file=outputs)

  total:
    description: One job for each region that had orders.
    after: clean
    for_each: {in: "${regions}", as: region}
    shell: |
      cents=$(awk '{ sum += $1 } END { printf "%.0f", sum }' "${folder}/${region}.txt")
      echo "${region} sold for $((cents / 100)) yuan"
      echo "cents=${cents}" >> "$SOUSA_OUTPUT"

  quarantine:
    description: Keeps a doubtful export for someone to look at. Try -p tolerated_bad_percent=0.
    after: clean
    when: 100 * bad / rows > tolerated_bad_percent
    shell: |
      cp "${folder}/orders.csv" "${folder}/doubtful.csv"
      echo "${bad} bad orders: see ${folder}/doubtful.csv"

  publish:
    after: [total, quarantine]
    workflow: publish.yaml

  announce:
    after: publish
    shell: echo "the report for ${day} is in ${report}"
