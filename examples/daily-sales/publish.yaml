# A sub-workflow of daily-sales.yaml. It sees its caller's parameters and outputs, and gives back `report`.
name: publish
tasks:
  render:
    python: |
      import json

      totals = zip(json.loads("${regions}"), map(int, json.loads("${cents}")))
      with open("${folder}/report.tmp", "w") as report:
          print("# Sales of ${day}\n", file=report)
          for region, cents in sorted(totals, key=lambda total: -total[1]):
              print(f"- {region}: {cents / 100:,.2f} yuan", file=report)

  release:
    after: render
    shell: |
      mv "${folder}/report.tmp" "${folder}/report.md"
      cat "${folder}/report.md"
      echo "report=${folder}/report.md" >> "$SOUSA_OUTPUT"
