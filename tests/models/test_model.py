import hashlib
import socket

import pytest

from panebench.models import client
from panebench.models.endpoint import Endpoint
from panebench.models.model import DEFAULT_MODEL, Model, default_file, identify
from panebench.plan.options import Attachment, Options
from panebench.plan.request import read_request
from tests.project import CHECKOUT


@pytest.mark.parametrize(
    "given", ["http://h:1", "http://h:1/", "http://h:1/v1/", "h:1", "http://h:1/v1/chat/completions"]
)
def test_a_url_may_come_with_or_without_v1(given):
    assert client.build_url(Endpoint.at(given), "models") == "http://h:1/v1/models"


def test_a_digest_comes_before_a_model_id_and_that_before_the_url(model):
    endpoint = Endpoint.at(model.url)
    assert not identify(Model("scripted", endpoint=endpoint, model_id=None)).is_pinned
    assert identify(Model("scripted", endpoint=endpoint, model_id="run-7")).weights == "id:run-7"
    model.digest = "abc"
    assert identify(Model("scripted", endpoint=endpoint, model_id="run-7")).weights == "abc"


def test_a_stopped_ollamas_digest_is_read_from_its_files(tmp_path, monkeypatch):
    manifest = tmp_path / "manifests/registry.ollama.ai/library/tiny/latest"
    manifest.parent.mkdir(parents=True)
    manifest.write_bytes(b"{}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
        assert identify(Model("tiny")).weights == hashlib.sha256(b"{}").hexdigest()
        assert identify(Model("absent")).weights is None


def test_a_remembered_default_holds_in_launch_mode_only(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    default_file().parent.mkdir()
    default_file().write_text("remembered\n")
    suite = (CHECKOUT / "specs",)
    assert read_request(Options(suite)).models == ("remembered",)
    assert read_request(Options(suite, attachment=Attachment())).models == (DEFAULT_MODEL,)
    assert read_request(Options(suite, models=("named",))).models == ("named",)
