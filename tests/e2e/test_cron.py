"""What `mayfly schedule` does with no server: next times, and reading files."""

import collections
import datetime
import itertools
import json
import random
import zoneinfo

import pytest
from cronsim import CronSim, CronSimError

UTC = datetime.UTC
MINUTE = datetime.timedelta(minutes=1)


def times(cli, cron, start, count):
    options = ["--timezone", "America/New_York", "--from", start, "--count", str(count)]
    return [
        line.split()[0]
        for line in cli("schedule", "next", cron, *options).expect().out.splitlines()
    ]


def test_a_time_that_the_clocks_skip_fires_once_as_they_jump(bare_cli):
    assert times(bare_cli, "30 2 * * *", "2027-03-13T00:00:00Z", 3) == [
        "2027-03-13T07:30:00Z",
        "2027-03-14T07:00:00Z",
        "2027-03-15T06:30:00Z",
    ]


def test_a_time_that_the_clocks_repeat_fires_once(bare_cli):
    later = ["2027-11-08T06:30:00Z"]
    assert times(bare_cli, "30 1 * * *", "2027-11-07T00:00:00Z", 2) == [
        "2027-11-07T05:30:00Z",
        *later,
    ]
    assert times(bare_cli, "30 1 * * *", "2027-11-07T06:10:00Z", 1) == later


def test_a_star_fires_through_both_hours(bare_cli):
    assert times(bare_cli, "*/15 * * * *", "2027-11-07T04:59:59Z", 12) == [
        f"2027-11-07T0{hour}:{minute:02}:00Z" for hour in (5, 6, 7) for minute in (0, 15, 30, 45)
    ]


def test_a_period_is_counted_from_1970_and_ignores_the_clocks(bare_cli):
    assert times(bare_cli, "@every 90m", "2027-03-14T06:00:01Z", 2) == [
        "2027-03-14T07:30:00Z",
        "2027-03-14T09:00:00Z",
    ]


ZONES = [
    "UTC",
    "Asia/Kathmandu",
    "America/New_York",
    "Europe/Berlin",
    "Europe/Dublin",  # Its winter time is the exception.
    "America/Santiago",  # These two change at midnight.
    "America/Havana",
    "Africa/Casablanca",
    "Australia/Lord_Howe",  # By half an hour.
    "Pacific/Chatham",  # At a quarter to the hour.
    "Antarctica/Troll",  # By two hours.
]
FIELDS = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)]
NAMES = {12: "- jan feb mar apr may jun jul aug sep oct nov dec", 7: "- mon tue wed thu fri sat"}
TICKS = 8


def random_item(chance, low, high):
    def spell(value):
        names = NAMES.get(high, "-").split()
        return names[value] if 0 < value < len(names) and chance.random() < 0.4 else str(value)

    first, last = sorted(chance.sample(range(low, high + 1), 2))
    first = min(first, chance.randrange(4)) if high == 23 else first  # When clocks are changed.
    span, step = f"{spell(first)}-{spell(last)}", chance.randint(1, high // 2)
    return chance.choice([spell(first), span, f"{span}/{step}", f"*/{step}", f"{first}/{step}"])


def random_cron(chance):
    def field(stars, low, high):
        items = (random_item(chance, low, high) for _ in range(chance.choice([1, 1, 2, 3])))
        return "*" if chance.random() < stars else ",".join(items)

    return " ".join(
        field(stars, *ends) for stars, ends in zip([0.05, 0.2, 0.6, 0.7, 0.6], FIELDS, strict=True)
    )


def starts(chance, zone):
    """Any time, and times around two changes of the clocks."""
    first = datetime.datetime(chance.randrange(2026, 2045), 1, 1, tzinfo=UTC)
    hours = [first + 60 * MINUTE * hour for hour in range(366 * 24)]
    changes = [b for a, b in itertools.pairwise(hours) if offset(a, zone) != offset(b, zone)]
    near = [
        change + MINUTE * chance.randrange(*span)
        for change in changes[:2]
        for span in [(-180, -60), (-30, 30)]
    ]
    return [chance.choice(hours) + MINUTE * chance.random(), *near]


def offset(time, zone):
    return time.astimezone(zone).utcoffset()


def by_the_rule(cron, zone, start):
    """cronsim's times on a clock that is never changed, put on the zone's as the manual says."""
    is_fixed = not any(field.startswith("*") for field in cron.split()[:2])

    def instants(clock):
        both = [clock.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)]
        return [time for time in both if time.astimezone(zone).replace(tzinfo=None) == clock]

    ticks = set()
    for clock in CronSim(cron, start.astimezone(zone).replace(tzinfo=None) - 180 * MINUTE):
        if (
            len(ticks) >= TICKS
            and clock.replace(tzinfo=zone) > sorted(ticks)[TICKS - 1] + 180 * MINUTE
        ):
            break
        shown = clock
        while is_fixed and not instants(shown):
            shown += MINUTE
        ticks |= {time for time in instants(shown)[: 1 if is_fixed else 2] if time > start}
    return sorted(ticks)[:TICKS]


def explain(zone, start, ours, theirs):
    """Which of the manual's causes is behind a difference, or None."""
    first = next(min(pair) for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1])
    if first <= start:
        return "a time before the start"
    if offset(first - 1440 * MINUTE, zone) == offset(first + 120 * MINUTE, zone):
        return None
    if zone.key in ("Australia/Lord_Howe", "Pacific/Chatham"):
        return "a change that is not of whole hours, on the hour"
    if zone.key in ("America/Santiago", "America/Havana"):
        return "a change at midnight"
    return None


def cronsim_times(cli, crons, start):
    found = {}
    for cron in crons:
        try:
            found[cron] = [
                tick.astimezone(UTC) for tick in itertools.islice(CronSim(cron, start), TICKS)
            ]
        except CronSimError:
            assert "never fires" in cli("schedule", "next", cron).expect(2).err
    return found


def test_next_times_agree_with_cronsim_but_for_the_documented_causes(bare_cli):
    chance, tally = random.Random(5), collections.Counter()
    for zone in map(zoneinfo.ZoneInfo, ZONES):
        for start in starts(chance, zone):
            crons = [random_cron(chance) for _ in range(100)]
            wanted = cronsim_times(bare_cli, crons, start.astimezone(zone))
            options = ["--timezone", zone.key, "--from", start.isoformat(), "--count", str(TICKS)]
            lines = bare_cli("schedule", "next", "--json", *options, *wanted).expect().out
            for (cron, theirs), line in zip(wanted.items(), lines.splitlines(), strict=True):
                ours = [
                    datetime.datetime.fromisoformat(t["utc"]) for t in json.loads(line)["times"]
                ]
                verdict = "same" if ours == theirs else explain(zone, start, ours, theirs)
                assert verdict, (cron, zone, start)
                assert verdict == "same" or ours == by_the_rule(cron, zone, start), (
                    cron,
                    zone,
                    start,
                )
                tally[verdict] += 1
    print(dict(tally))
    assert tally["same"] > 4000


CRONTAB = r"""# m h dom mon dow command
MAILTO=ops@example.com
GREETING = "hello  world"

*/5 * * * * /usr/local/bin/poll.py --fast >/dev/null # keep quiet
SHELL=/bin/bash
CRON_TZ='Asia/Tokyo'
  30	2  * * mon-fri	echo "$GREETING" $(date +\%F) a=b \n
@reboot start-daemon
@daily cat%Dear Joe,%%100\% done
@weekly cat%Dear Joe,%%100\% done
"""


def imported(cli, text, *options):
    return cli("schedule", "import", "--dry-run", "--json", *options, "-", stdin=text.encode())


def test_a_crontab_means_what_it_does_to_cron(bare_cli):
    outcome = imported(bare_cli, CRONTAB, "--timezone", "Europe/Berlin").expect()
    poll, greet, daily, weekly = outcome.json()
    assert poll == {
        "name": poll["name"],
        "cron": "*/5 * * * *",
        "timezone": "Europe/Berlin",
        "overlap": "allow",
        "catch_up": "none",
        "job": {
            "command": "/usr/local/bin/poll.py --fast >/dev/null # keep quiet",
            "env": {"GREETING": "hello  world"},
        },
    }
    assert poll["name"].startswith("cron-poll-py-fast-")
    assert (greet["cron"], greet["timezone"]) == ("30 2 * * mon-fri", "Asia/Tokyo")
    assert greet["job"]["command"] == ["/bin/bash", "-c", r'echo "$GREETING" $(date +%F) a=b \n']
    assert daily["job"]["command"][2] == "cat"
    assert daily["job"]["stdin"] == "Dear Joe,\n\n100% done\n"
    assert weekly["name"] == daily["name"] + "-2"
    assert "line 2: MAILTO is left out" in outcome.err
    assert "line 9: @reboot is left out" in outcome.err

    saved = "\ufeff" + CRONTAB.replace("\n", " \r\n").rstrip()
    assert imported(bare_cli, saved, "--timezone", "Europe/Berlin").json() == outcome.json()
    again = bare_cli("schedule", "apply", "--dry-run", "--json", "-", stdin=outcome.stdout)
    assert again.expect().json() == outcome.json()


def test_a_system_crontab_names_users(bare_cli):
    text = "17 * * * * root run-parts /etc/cron.hourly\n@daily www-data true\n"
    assert [one["job"] for one in imported(bare_cli, text, "--system").expect().json()] == [
        {"command": "run-parts /etc/cron.hourly", "user": "root"},
        {"command": "true"},
    ]
    assert "add --system" in imported(bare_cli, text).expect(1).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n0 25 * * * x", 'line 3: hour: "25"'),
        ("0 3 * * backup", 'line 1: weekday: "backup"'),
        ("0 3 * * *", "line 1: has no command"),
        ("CRON_TZ=/etc/passwd\n@daily x", "line 2: timezone"),
        ("# nothing", "holds no command"),
    ],
)
def test_a_bad_crontab_is_refused_with_its_line(bare_cli, text, cause):
    assert cause in imported(bare_cli, text).expect(1).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: a\ncron: 0 3 * *\njob: {command: x}", "line 2: cron: needs 5 fields"),
        ("name: a\ncron: */5 * * * *\njob: {command: x}", "in quotes"),
        ("- {name: a, cron: '@daily',\n   job: {command: x, id: b}}", "line 2: job.id: cannot"),
        ("name: a\ncron: '@daily'\noverlap: kip\njob: {command: x}", 'did you mean "skip"'),
        ("- &a {name: a, cron: '@daily', job: {command: x}}\n- *a", "is also the name"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(bare_cli, text, cause):
    assert cause in bare_cli("schedule", "apply", "-", stdin=text.encode()).expect(1).err
