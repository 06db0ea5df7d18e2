# Every night at three, a report on the day before.
name: nightly-report
cron: "0 3 * * *"
timezone: Europe/Berlin
catch_up: all # Each day gets its report, however late.
job:
  command: [python3, report.py]
  retry: {attempts: 3, backoff: 1m}
  inputs:
    # Yours would come from a bucket: {url: "s3://shop/orders.csv"}
    orders.csv:
      text: |
        day,product,cents
        2027-03-13,waders,8900
        2027-03-13,dry flies,1250
        2027-03-13,dry flies,2500
        2027-03-14,waders,8900
    report.py:
      text: |
        import collections, csv, datetime, json, os

        # The scheduled time, and not the clock: a run that is late still reports on its own day.
        scheduled = datetime.datetime.fromisoformat(os.environ["MAYFLY_SCHEDULED_AT"])
        day = str(scheduled.date() - datetime.timedelta(days=1))

        sales = collections.Counter()
        for order in csv.DictReader(open("orders.csv")):
            if order["day"] == day:
                sales[order["product"]] += int(order["cents"])

        with open(f"out/{day}.txt", "w") as report:
            for product, cents in sales.most_common():
                print(f"{product:<12}{cents / 100:>8.2f}", file=report)
        with open("result.json", "w") as result:
            json.dump({"day": day, "cents": sales.total()}, result)
