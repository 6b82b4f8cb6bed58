"""The recipes of docs/models.md, with a real model and a real server."""

import json
import re
import shutil
import subprocess
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import PYTHON, REPOSITORY


@pytest.fixture
def recipes(project):
    page = (REPOSITORY / "docs/models.md").read_text()
    for block, path in re.findall(r"^```python\n(# (\S+).*?)^```", page, re.M | re.S):
        project.write(path, block)
    return project


@pytest.mark.long
def test_editing_a_paragraph_embeds_one_chunk(recipes):
    from huggingface_hub import hf_hub_download

    try:
        for name in ("tokenizer.json", "onnx/model.onnx"):
            source = hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
            shutil.copyfile(source, recipes.write(f"model/{name}", ""))
    except Exception as error:
        pytest.skip(f"the model cannot be had: {error}")

    def embedded():
        return recipes.run("-j1", job="index")["memos"]["jobs.embedding.embed"]["calls"]

    recipes.input("docs/food.md", "Knead the dough, and put it in a hot oven.\n\nTea needs water.")
    recipes.input("docs/sky/stars.md", "A telescope shows Saturn's rings.\n\nComets have tails.")
    assert embedded() == 4
    recipes.input("docs/sky/stars.md", "A telescope shows Saturn's rings.\n\nComets are icy.")
    assert embedded() == 1
    found = subprocess.check_output([PYTHON, "search.py", "baking bread"], cwd=recipes.root)
    assert found.startswith(b"docs/food.md: Knead")

    with (recipes.root / "jobs/index.py").open("a") as job:
        job.write("    print(name)\n")
    assert embedded() == 0
    with (recipes.root / "model/onnx/model.onnx").open("ab") as model:
        model.write(b"\x32\x03new")  # The model's field for documentation.
    assert embedded() == 4


class Service(BaseHTTPRequestHandler):
    """It turns away each text's first request, and those in `refused` for good."""

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        self.server.asked[text] += 1
        status = 200 if self.server.asked[text] > 1 else (503, 429)[len(text) % 2]
        if text in self.server.refused or self.headers["Authorization"] != self.server.key:
            status = 403
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"label": text.upper()}).encode())

    def log_message(self, *_):
        pass


def test_a_flaky_service_is_paid_once_for_each_text(recipes):
    texts = [f"text {number % 12}" for number in range(30)]
    rows = (json.dumps({"id": number, "text": text}) for number, text in enumerate(texts))
    recipes.input("reviews/a.jsonl", "\n".join(rows))
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.asked, server.refused = Counter(), {"text 7"}
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def run(key, *flags):
            server.key, recipes.env["API_KEY"] = f"Bearer {key}", key
            recipes.env["NO_PROXY"] = recipes.env["no_proxy"] = "127.0.0.1"
            url = f"url=http://127.0.0.1:{server.server_port}"
            return recipes.run("-j1", "--set", url, *flags, job="labels")

        assert run("the-first-key")["skipped"] == 2
        server.refused = set()
        report = run("the-second-key", "--retry-skipped")
        assert report["memos"]["jobs.labels.label"]["hits"] == 1  # Nothing else was mapped.
        run("the-third-key", "--full")
        server.shutdown()
    assert server.asked == {**dict.fromkeys(texts, 2), "text 7": 3}
    assert recipes.results("labels") == {n: text.upper() for n, text in enumerate(texts)}
