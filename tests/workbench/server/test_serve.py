"""The server's API, without a browser."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urljoin

import pytest
from fastapi.testclient import TestClient

import part_mm
from part_mm.datasets.layouts import read_catalog
from part_mm.workbench.server import guard
from part_mm.workbench.server.session import ReviewSession
from tests.box_files import LEFT, RIGHT, write_scene
from tests.helpers import free_port, write_week
from tests.workbench.server.clients import client_of, decide, undo, upload


@pytest.fixture(scope="module")
def session(fitted):
    return ReviewSession(fitted.checkpoint)


@pytest.mark.parametrize("kind", ["fitted", "trained"])
def test_predict_gives_what_the_command_gives_and_the_explanation_sums(kind, request, tinted, cli):
    checkpoint, image = request.getfixturevalue(kind).checkpoint, next(tinted.glob("test/red/*"))
    client = client_of(ReviewSession(checkpoint))
    cli("predict", checkpoint, image, "--out", "answers.json")
    (expected,) = json.loads(Path("answers.json").read_text())
    assert client.post("/predict", **upload(image, str(image))).json() == expected
    why = client.post("/explain", **upload(image)).json()
    assert why["label"] == expected["label"]
    assert sum(row["share"] for row in why["shares"]) == pytest.approx(why["margin"], abs=1e-4)


def test_eight_clients_each_get_their_own_answer(session, tinted):
    images = sorted(tinted.glob("test/*/*")) * 2
    with client_of(session) as client, ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda image: client.post("/predict", **upload(image)).json(), images))
    assert [(a["path"], a["top"][0]["label"]) for a in answers] == [(i.name, i.parent.name) for i in images]


def test_a_bad_file_gets_a_message_and_the_server_goes_on(session, tinted, monkeypatch):
    client, image = client_of(session), next(tinted.glob("test/red/*"))
    for content, words in (b"", "empty"), (b"shopping list", "notes.jpg"), (image.read_bytes()[:200], "notes.jpg"):
        answer = client.post("/predict", files=dict(file=("notes.jpg", content)))
        assert (answer.status_code, words in answer.json()["error"]) == (400, True)
    assert 'form field "file"' in client.post("/predict", content=image.read_bytes()).json()["error"]
    monkeypatch.setattr(guard, "MAX_UPLOAD", 50_000)
    assert client.post("/predict", files=dict(file=("large.jpg", bytes(60_000)))).status_code == 413
    start = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n'
    unstated = dict(content=iter([start, bytes(60_000)]), headers={"content-type": "multipart/form-data; boundary=x"})
    assert client.post("/predict", **unstated).status_code == 413
    assert client.post("/predict", **upload(image)).json()["top"][0]["label"] == "red"


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "http://localhost:9000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.example:8000"},
    ],
)
def test_another_site_can_neither_read_nor_write(session, headers):
    client = client_of(session)
    assert client.get("/api/state", headers={"origin": "http://localhost:8000"}).status_code == 200
    assert client.get("/api/state", headers=headers).status_code == 403
    assert client.post("/api/update", headers=headers).status_code == 403


def test_a_token_is_needed_once_there_is_one(session):
    client = client_of(session, "sésame 1")
    assert [client.get(path).status_code for path in ("/", "/api/state", "/?token=other")] == [401] * 3
    assert client_of(session, "abc").get("/api/state", headers={"authorization": "Bearer abc"}).status_code == 200
    assert client.get("/", params=dict(token="sésame 1")).url.query == b""
    assert client.get("/api/state").status_code == 200


def test_beyond_loopback_a_token_is_made(fitted, cli, monkeypatch):
    import socket

    listen, apps = socket.create_server, []
    monkeypatch.setattr(socket, "create_server", lambda address, **_: listen(("127.0.0.1", 0)))
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: apps.append(server.config.app))
    assert "?token=" not in cli("serve", fitted.checkpoint, "--port", free_port())
    assert "?token=" in cli("serve", fitted.checkpoint, "--host", "0.0.0.0")
    assert [TestClient(app, "http://localhost").get("/").status_code for app in apps] == [200, 401]


def test_a_week_of_work_leaves_the_photographs_alone(tiny, tmp_path):
    wrong = write_week(tmp_path)
    first = part_mm.fit("photos", backbone=tiny, parts=0).checkpoint
    before = {path: path.read_bytes() for path in [*tmp_path.glob("**/*.png"), first]}
    session = ReviewSession(first, "photos", "new")
    client = client_of(session)

    suspect = client.get("/api/review").json()["items"][0]
    assert (suspect["name"], suspect["label"], suspect["suggested"]) == (wrong, "green", "blue")
    assert [{each["name"].split("/")[1] for each in side} for side in suspect["typical"]] == [{"green"}, {"blue"}]
    assert client.get(f"/photo/{suspect['key']}").headers["content-type"] == "image/jpeg"
    assert [client.get(f"/photo/{name}").status_code for name in ("model.pth", wrong, "..%2Fmodel.pth")] == [404] * 3
    excluded = decide(client, "exclude", [suspect]).json()
    assert wrong not in [photo.path for photo in read_catalog("photos").photos()]
    assert undo(client_of(ReviewSession(first, "photos")), excluded).json()["photographs"][0]["name"] == wrong
    assert decide(client, "label", [suspect], " BLUE").json()["label"] == "blue"

    session.new.job.thread.join()
    waiting = client.get("/api/label").json()
    group = waiting["groups"][0]["photographs"]
    assert ({each["name"].split("/")[1] for each in group}, len(group)) == ({"stripes"}, 6)
    assert waiting["unreadable"] == ["notes.jpg: an empty file"]
    decide(client, "label", group, "=stripes", is_new_class=True)
    assert "'=stripes" in Path("photos/part_mm_decisions.csv").read_text()

    for choice, served in ("discard", "photos"), ("keep", "photos_2"):
        client.post("/api/update")
        session.update.thread.join()
        changes = client.get("/api/state").json()["update"]["result"]["changes"]
        assert (changes["added"], changes["relabelled"], changes["classes_added"]) == (6, 1, ["=stripes"])
        assert Path(client.post(f"/api/update/{choice}").json()["model"]).parent.name == served
    session.new.job.thread.join()
    assert client.post("/predict", **upload("new/stripes/0.png")).json()["top"][0]["label"] == "=stripes"
    assert {path: path.read_bytes() for path in before} == before


def test_the_review_survives_a_moved_data_set(tiny, tmp_path):
    wrong = write_week(tmp_path)
    model = part_mm.fit("photos", backbone=tiny, parts=0).checkpoint
    shutil.move("photos", "elsewhere")
    client = client_of(ReviewSession(model, "elsewhere"))
    suspect = client.get("/api/review").json()["items"][0]
    assert suspect["name"] == wrong
    assert client.get(f"/photo/{suspect['typical'][0][0]['key']}").status_code == 200


def test_predict_takes_boxes_a_checklist_and_a_precision(fitted):
    write_scene("scene.png", {LEFT: "red", RIGHT: "blue"}, "2026:05:01")
    Path("ranks.csv").write_text("class,hue\nred,warm\nyellow,warm\nblue,cool\ngreen,cool\n")
    client = client_of(ReviewSession(fitted.checkpoint, taxonomy="ranks.csv"))
    options = dict(only=["red", "green"], precision=0.5, unknown_below=0)
    expected = part_mm.predict(fitted.checkpoint, "scene.png", boxes=[LEFT, RIGHT], taxonomy="ranks.csv", **options)
    form = dict(boxes=json.dumps([LEFT, RIGHT]))
    records = client.post("/predict", params=options, data=form, **upload("scene.png")).json()
    for name in "label", "excluded_label", "accepted", "taxon", "time":
        assert [record[name] for record in records] == [getattr(each, name) for each in expected]
    assert [(record["box_x"], record["excluded_label"]) for record in records] == [(30, None), (200, "blue")]

    assert client.post("/predict?boxes=[]", **upload("scene.png")).json()[0]["label"] == "empty"
    for query, words in (
        ("boxes=[[400,0,9,9]]", "lies outside"),
        ("only=ranks.csv", "none of"),
        ("precision=95", "share"),
    ):
        assert words in client.post(f"/predict?{query}", **upload("scene.png")).json()["error"]


def test_it_works_behind_a_proxy_with_tls_under_a_path(session):
    """As nginx passes a browser's requests on: with the server's own address as the host."""
    client = client_of(session, "abc")
    proxy = {"x-forwarded-proto": "https"}
    opened = client.get("/?token=abc", headers=proxy, follow_redirects=False)
    assert urljoin("https://lab.example/birds/?token=abc", opened.headers["location"]) == "https://lab.example/birds/"
    assert "Secure" in opened.headers["set-cookie"]
    browser = {**proxy, "origin": "https://lab.example", "cookie": "part_mm_token=abc"}
    for more, status in ({"sec-fetch-site": "same-origin"}, 400), ({"x-forwarded-host": "lab.example"}, 400), ({}, 403):
        assert client.post("/api/update", headers=browser | more).status_code == status


def test_a_copied_model_finds_its_own_photographs_and_no_others(week):
    def nearest(model):
        answer = client_of(ReviewSession(model)).post("/predict?pictures=true", **upload("new/stripes/0.png")).json()
        return len(answer["nearest"]), answer["why_no_nearest"]

    Path("far/further/away").mkdir(parents=True)
    copies = [Path(shutil.copy(week, folder)) for folder in (".", "far/further/away")]
    assert [nearest(model) for model in copies] == [(6, None)] * 2
    assert ReviewSession(copies[1], new="new").log.root == Path("photos").absolute()
    for path in Path("photos").rglob("*.png"):
        shutil.copy("new/stripes/0.png", path)
    count, why = nearest(copies[1])
    assert (count, "--data-root" in why, "far" in why) == (0, True, False)
