"""`mayfly serve`, `mayfly doctor`, and how the servers start."""

import pwd
import shutil
import stat
from pathlib import Path

from harness.api import Api
from services.ports import free_port


def test_serve_keeps_jobs_files_and_its_key_across_a_kill(make_serve):
    serve = make_serve(worker_lease="2s")
    api = serve.api
    done = api.run("seq 9999; cp f out/f", inputs={"f": {"blob": api.put_blob(b"kept")}})
    cut_off = api.submit("[ $MAYFLY_ATTEMPT -gt 1 ] || sleep 600")
    api.wait_running(cut_off)
    serve.kill()
    serve.start()
    assert api.job(done["id"]) == done
    assert api.output(done["id"], "f") == b"kept"
    assert api.logs(done["id"]).startswith(b"1\n2\n")
    assert api.wait(cut_off)["attempt"] == 2


def test_a_copy_of_the_private_folder_restores_serve(make_serve):
    old, new = make_serve(worker_drain="1s"), make_serve(start=False)
    api = old.api.apply_project("shop").with_new_key()
    api.set_secret("WORD", "kept")
    api.put("/v1/schedules/yearly", {"cron": "@yearly", "job": {"command": "true"}}).expect(201)
    done = api.run("echo made > out/f")
    api.post("/v1/queues/held/pause").expect(200)
    waiting = api.submit('[ "$WORD" = kept ]', queue="held", secrets=["WORD"])
    old.stop()
    shutil.copytree(old.data / "private", new.data / "private")
    shutil.rmtree(old.data)

    new.start()
    api = Api(new.url, api.key)
    assert api.job(done["id"]) == done
    assert api.output(done["id"], "f") == b"made\n"
    assert api.get("/v1/schedules/yearly").json()["cron"] == "@yearly"
    assert api.job(waiting)["state"] == "queued"
    api.post("/v1/queues/held/resume").expect(200)
    assert api.wait(waiting)["state"] == "succeeded"


def test_serve_gives_up_root_and_guards_its_folder(make_serve, bare_cli):
    serve = make_serve()
    status = Path(f"/proc/{serve.pid}/status").read_text()
    users = {user.pw_name: user.pw_uid for user in pwd.getpwall()}
    assert "Uid:" + f"\t{users.get('mayfly', users['nobody'])}" * 4 in status
    assert stat.S_IMODE((serve.data / "client.env").stat().st_mode) == 0o600
    assert stat.S_IMODE((serve.data / "private").stat().st_mode) == 0o700
    second = bare_cli("serve", "--data", serve.data, "--listen", f"127.0.0.1:{free_port()}")
    assert "another mayfly serve" in second.expect(1).err
    assert serve.api.run("true")["state"] == "succeeded"


def test_serve_keeps_its_data_when_its_user_changes(make_serve):
    serve = make_serve()
    done = serve.api.run("echo kept > out/f")
    serve.stop()
    serve.env["MAYFLY_WORKER_USER"] = "daemon"
    serve.start()
    assert serve.api.output(done["id"], "f") == b"kept\n"
    assert serve.api.output(serve.api.run("echo new > out/f")["id"], "f") == b"new\n"


def test_a_bad_base_archive_is_refused_and_not_kept(make_serve, tmp_path):
    serve = make_serve(start=False)
    good = serve.env["MAYFLY_WORKER_BASE_TAR"]
    (tmp_path / "bad").write_text("no archive")
    serve.env["MAYFLY_WORKER_BASE_TAR"] = str(tmp_path / "bad")
    serve.spawn()
    assert serve.wait() == 1
    assert "worker.base_tar" in serve.log()
    serve.env["MAYFLY_WORKER_BASE_TAR"] = good
    serve.start()
    assert serve.api.run("true")["state"] == "succeeded"


def test_a_server_names_what_its_settings_lack(bare_cli, tmp_path):
    assert "MAYFLY_KAFKA_BROKERS" in bare_cli("worker").expect(1).err
    (tmp_path / "f.yaml").write_text("kafka:\n  brokres: x\n")
    message = bare_cli("dispatcher", "--config", "f.yaml").expect(1).err
    assert all(words in message for words in ("f.yaml", "2", "kafka.brokres", '"brokers"'))


def test_doctor_passes_a_healthy_fleet(cli, fleet):
    report = cli.with_env(**fleet.env)("doctor", "--json").expect(0).json()
    findings = {check["name"]: check["message"] for check in report["checks"]}
    assert "every limit" in findings["sandbox"]
    assert "default topics" in findings["kafka"]
    assert "takes the key" in findings["api"]


def test_doctor_names_each_remedy(cli, fleet):
    broken = {
        "MAYFLY_REDIS_URL": f"redis://127.0.0.1:{free_port()}",
        "MAYFLY_S3_SECRET_KEY": "wrong-secret",
        "MAYFLY_API_KEY": "not-the-key-at-all",
    }
    lines = cli.with_env(**fleet.env | broken)("doctor").expect(1).out.splitlines()
    failures = [line for line in lines if line.startswith("FAIL")]
    for line, remedy in zip(failures, ["redis.url", "s3 settings", "MAYFLY_API_KEY"], strict=True):
        assert remedy in line
