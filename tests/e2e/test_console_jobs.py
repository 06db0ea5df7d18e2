"""The console's pages of jobs and pipelines."""

import base64
import random
import re

from playwright.sync_api import expect

from harness.console import served_api  # noqa: F401

HOSTILE = "<img src=x onerror=window.pwned=1><script>window.pwned=1</script>"
SCRIPTED_SVG = """<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">
<script>window.pwned = 1</script></svg>"""
RECORD_VIDEO = """async () => {
    const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
    const stream = canvas.captureStream(0);
    const recorder = new MediaRecorder(stream, {mimeType: "video/webm"});
    const parts = [];
    recorder.ondataavailable = ({data}) => data.size && parts.push(data);
    recorder.start(100);
    for (let frame = 0; parts.length < 3; frame++) {
        pen.fillStyle = frame % 2 ? "red" : "blue";
        pen.fillRect(0, 0, 99, 99);
        stream.getTracks()[0].requestFrame();
        await new Promise((resolve) => setTimeout(resolve, 100));
    }
    recorder.stop();
    await new Promise((resolve) => (recorder.onstop = resolve));
    return btoa(String.fromCharCode(...new Uint8Array(await new Blob(parts).arrayBuffer())));
}"""


def ids(page):
    return page.locator("tbody .row-link")


def badge(page):
    return page.locator(".heading .badge")


def test_the_list_is_filtered_and_paged_by_its_address(console):
    later = {"command": "true", "delay": "1h"}
    console.api.submit_batch([{"id": f"n{n}", **later} for n in range(55)], id="many")
    console.api.run("exit 3", id="broken", queue="other", labels={"team": "a&b=c"})
    page = console.visit("/jobs")
    expect(ids(page)).to_have_count(50)
    page.get_by_role("link", name="Next").click()
    listed = [job["id"] for job in console.api.get("/v1/jobs").json()["jobs"]]
    expect(ids(page)).to_have_text(listed[50:])

    page.get_by_role("link", name="Failed").click()
    expect(page.locator("tbody tr")).to_contain_text(["exit 3"])
    page.get_by_label("Queue").select_option("default")
    expect(page.get_by_text("No job here matches")).to_be_visible()
    assert page.url.endswith("#/jobs?state=failed&queue=default")

    console.visit("/jobs").get_by_role("link", name="team=a&b=c").click()
    expect(ids(page)).to_have_text(["broken"])
    page.get_by_label("Remove the filter").click()
    expect(ids(page)).to_have_count(50)
    page.get_by_role("searchbox").press_sequentially("many\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Batch many")
    expect(page.get_by_role("img", name="55 queued")).to_be_visible()


def test_all_that_a_filter_finds_is_cancelled_and_retried(console):
    later = {"command": "true", "delay": "1h"}
    console.api.submit_batch([later] * 1100, id="many")
    console.api.submit(**later, id="spared")
    page = console.visit("/jobs?batch=many")
    page.get_by_role("button", name="Cancel all").click()
    page.get_by_role("button", name="Cancel the jobs").click()
    expect(page.get_by_role("img", name="1,100 cancelled")).to_be_visible()
    assert console.api.job("spared")["state"] == "queued"

    console.api.run('test "$MAYFLY_ATTEMPT" = 2', id="unlucky")
    console.visit("/jobs?state=failed").get_by_role("button", name="Retry all").click()
    page.get_by_role("button", name="Retry the jobs").click()
    expect(page.locator("dialog")).to_have_count(0)
    assert console.api.wait("unlucky")["state"] == "succeeded"
    assert console.api.get("/v1/batches/many").json()["counts"]["cancelled"] == 1100


def test_a_job_is_followed_cancelled_and_retried(console):
    command = """trap 'echo stopping; exit' TERM
        echo attempt $MAYFLY_ATTEMPT; test $MAYFLY_ATTEMPT = 2 && exit
        echo '0.4 scene two' > $MAYFLY_PROGRESS; sleep 600 & wait"""
    page = console.visit(f"/jobs/{console.api.submit(command, limits={'memory': '96MiB'})}")
    log = page.get_by_role("log")
    expect(log).to_have_text("attempt 1")
    expect(page.locator(".progress")).to_have_text("40%scene two")
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(log).to_have_text("attempt 1\nstopping")

    page.get_by_role("button", name="Retry").click()
    expect(log).to_have_text("attempt 2")
    expect(badge(page)).to_have_text("succeeded")
    page.reload()
    expect(page.get_by_text(re.compile(r"\d .iB of 96 MiB"))).to_be_visible()
    page.get_by_role("link", name="Attempts").click()
    expect(page.locator("tbody .badge")).to_have_text(["succeeded", "cancelled"])
    page.get_by_role("link", name="Attempt 1").click()
    expect(log).to_have_text("attempt 1\nstopping")


def test_a_log_shows_colours_and_the_last_of_a_progress_bar(console):
    text = r"\033[1;31mred\033[0m \033]0;title\007plain\n10%%\r\033[K100%%\r\nd\303\251j\303\240\n"
    lanes = {"one": {"command": f"printf '{text}'"}, "two": {"command": "echo other >&2"}}
    page = console.visit(f"/jobs/{console.api.run(None, lanes=lanes)['id']}?lane=one")
    log = page.get_by_role("log")
    expect(log).to_have_js_property("textContent", "red plain\n100%\ndéjà\n")
    expect(log.get_by_text("red", exact=True)).to_have_css("color", "rgb(192, 42, 47)")
    page.get_by_label("Lane").select_option("two")
    expect(log).to_have_text("Nothing was written here.")
    page.get_by_role("link", name="stderr").click()
    expect(log).to_have_text("other")


def test_a_log_reads_the_same_in_whatever_pieces_it_comes(console):
    words = [
        "a",
        "é€😀",
        "\n",
        "\r",
        "\r\n",
        "\x1b",
        "\x1b[3",
        "1m",
        "\x1b[38;5;99m",
        "\x1b]0;t",
        "\x07",
        "x" * 9000,
    ]
    look = """async ([text, step]) => {
        const view = (await import("./console/lib/log-view.js")).logView("test");
        const bytes = new TextEncoder().encode(text);
        for (let at = 0; at < bytes.length; at += step) view.append(bytes.subarray(at, at + step));
        const red = [...view.element.querySelectorAll("span[style*=ansi-1]")];
        return [view.size, view.element.textContent, red.map((span) => span.textContent).join("")];
    }"""
    page = console.visit("/jobs")
    for seed in range(10):
        chance = random.Random(seed)
        text = "".join(chance.choices(words, [9] * (len(words) - 1) + [seed], k=200))
        whole = page.evaluate(look, [text, 1 << 30])
        assert whole[0] == len(text.encode()) and not re.search("[\x1b\r\x07\ufffd]", whole[1])
        assert page.evaluate(look, [text, chance.randint(1, 1 + 200 * seed)]) == whole


def test_a_long_log_shows_its_end_and_earlier_parts_on_demand(console):
    last = 3_000_000
    job_id = console.api.submit(f"seq {last}; sleep 600")
    page = console.visit(f"/jobs/{job_id}")
    log = page.get_by_role("log")

    def first_line():
        expect(log).to_contain_text(str(last))
        shown = [int(line) for line in log.locator(".blocks").text_content().split()]
        assert shown == list(range(shown[0], last + 1))
        return shown[0]

    assert first_line() > last - 200_000
    page.reload()
    first = first_line()
    assert first > last - 40_000
    page.get_by_role("button", name="Load earlier").dispatch_event("click")
    expect(log).to_contain_text(str(first - 1))
    assert first_line() < first - 30_000
    console.api.cancel(job_id)


def test_outputs_are_shown_in_place(console):
    video = base64.b64decode(console.page.evaluate(RECORD_VIDEO))
    files = {"clip.webm": video, "still #1.png": console.page.screenshot(), "z\u202egnp.exe": b"x"}
    inputs = {f"in/{name}": {"blob": console.api.put_blob(data)} for name, data in files.items()}
    sound = "w = wave.open('out/a.wav', 'w'); w.setparams((1, 1, 8000, 0, 'NONE', ''))"
    command = f"""cp in/* out; echo words > out/notes; echo '[9007199254740993]' > result.json
        python3 -c "import wave; {sound}; w.writeframes(bytes(16000))" """
    page = console.visit(f"/jobs/{console.api.run(command, inputs=inputs)['id']}?tab=outputs")
    expect(page.locator("audio")).to_have_js_property("duration", 2)
    seek = """(player) => new Promise((resolve) => {
        player.onseeked = () => resolve(player.currentTime);
        player.currentTime = 1.5;
    })"""
    assert page.locator("audio").evaluate(seek) == 1.5
    page.get_by_role("link", name="clip.webm").click()
    expect(page.locator("video")).to_have_js_property("videoWidth", 300)
    page.get_by_role("link", name="still #1.png").click()
    expect(page.get_by_alt_text("still #1.png")).to_have_js_property("naturalWidth", 1360)
    expect(ids(page).last).to_have_text(r"z\u{202e}gnp.exe")
    page.get_by_role("link", name="notes").click()
    expect(page.locator("pre.text")).to_have_text("words")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download", exact=True).click()
    assert download.value.path().read_text() == "words\n"
    page.get_by_role("link", name="Result").click()
    expect(page.locator(".code")).to_have_text("[ 9007199254740993 ]")


def test_ten_thousand_outputs_come_a_page_at_a_time(console):
    job = console.api.run("cd out; seq -w 10000 | xargs touch", wait="140s")
    page = console.visit(f"/jobs/{job['id']}?tab=outputs")
    expect(page.get_by_text("1 to 100 of 10,000 files")).to_be_visible()
    expect(ids(page)).to_have_count(100)
    page.get_by_role("searchbox").press_sequentially("9999\n")
    expect(ids(page)).to_have_text(["09999"])


def test_nothing_that_a_job_wrote_acts_as_the_console(console):
    name = "<img src=x onerror=window.pwned=1>.html"
    command = """echo "$TEXT"; echo "$TEXT" > "out/$NAME"; echo "$SVG" > out/z.svg
        echo "$TEXT" > out/z.png; echo "\\"$TEXT\\"" > result.json; exit 1"""
    env = {"TEXT": HOSTILE, "NAME": name, "SVG": SCRIPTED_SVG}
    job_id = console.api.run(command, env=env, labels={"l": HOSTILE})["id"]
    tabs = [f"/jobs/{job_id}?tab={tab}" for tab in ("logs", "outputs", "result", "document")]
    for route, part in zip(
        ["/jobs", *tabs], ["tbody", ".log", ".text", ".code", ".code"], strict=True
    ):
        page = console.visit(route)
        expect(page.locator(part)).to_contain_text(HOSTILE)
        expect(page.locator("main img, main script")).to_have_count(0)
    console.visit(f"{tabs[1]}&file=z.png")
    expect(page.get_by_text("This browser cannot show it")).to_be_visible()
    picture = console.visit(f"{tabs[1]}&file=z.svg").get_by_alt_text("z.svg")
    expect(picture).to_have_js_property("naturalWidth", 9)
    assert page.evaluate("window.pwned") is None

    # In a tab of its own the picture has no origin, and a signed link only saves its file.
    other = page.context.new_page()
    other.goto(picture.get_attribute("src"))
    assert other.evaluate("origin") == "null"
    for path in (name, "z.svg"):
        link = console.api.post(f"/v1/jobs/{job_id}/links", {"path": path}).json()["url"]
        with page.expect_download():
            page.evaluate("(link) => void (location = link)", link)
        assert page.evaluate("window.pwned") is None


def test_a_pipeline_is_a_live_graph_that_leads_to_its_jobs(console):
    steps = {
        "split": {"command": "true"},
        "2": {
            "needs": ["split"],
            "for_each": [0, 1, 2],
            "command": "exit $((MAYFLY_ITEM == MAYFLY_ATTEMPT))",
        },
        "1": {"needs": ["split", "2"], "command": "true"},
    }
    console.api.post("/v1/pipelines", {"id": "flow", "steps": steps}, wait="60s").expect(201)
    page = console.visit("/pipelines?state=failed")
    page.get_by_role("link", name="flow").click()
    boxes = page.get_by_role("navigation", name="Steps").get_by_role("link")
    expect(boxes).to_have_text(["splitsucceeded", "22 of 31 failed", "1dependency failed"])
    lefts = [box.bounding_box()["x"] for box in boxes.all()]
    assert lefts == sorted(set(lefts))
    page.get_by_role("navigation", name="State").get_by_role("link", name="Failed").click()
    expect(ids(page)).to_have_text(["flow~2~1"])

    page.get_by_role("button", name="Retry").click()
    expect(boxes).to_have_text(["splitsucceeded", "23 of 3", "1succeeded"])
    boxes.first.click()
    page.get_by_role("link", name="flow~split").click()
    expect(page.get_by_role("navigation", name="Breadcrumbs")).to_have_text("Pipelinesflowsplit")


def test_a_fan_out_of_a_hundred_thousand_is_one_box(console):
    step = {"for_each": list(range(100_000)), "parallel": 100, "delay": "1h", "command": "true"}
    console.api.post("/v1/pipelines", {"id": "wide", "steps": {"each": step}}).expect(201)
    page = console.visit("/pipelines/wide")
    expect(page.get_by_text("0 of 100,000")).to_be_visible()
    expect(ids(page)).to_have_count(50)
    assert page.locator("*").count() < 2000
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Cancel the pipeline").click()
    expect(badge(page)).to_have_text("cancelled")
