import secrets
import tarfile

import pytest

from panebench.errors import RigError
from panebench.plan.images import ImageNeed
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE, ImageIndex, check_native, image_id
from panebench.setup.images import _describe_images


@pytest.mark.slow
def test_many_images_take_few_calls_and_get_the_engines_own_answers(monkeypatch):
    sandbox = image_id(DEFAULT_IMAGE)
    spellings = [DEFAULT_IMAGE, DEFAULT_IMAGE.removeprefix("localhost/"), sandbox[:12], "panebench-sandbox"]
    expected, calls, start = list(map(image_id, spellings)), [], cli.start
    monkeypatch.setattr(cli, "start", lambda *words, **more: calls.append(words) or start(*words, **more))
    index = ImageIndex()
    assert not any(index.image_id(f"localhost/absent-{number}") for number in range(1000))
    assert list(map(index.image_id, spellings)) == expected
    assert len(calls) < 20


@pytest.mark.slow
def test_an_image_of_another_architecture_is_told_from_the_engines_own(tmp_path):
    with tarfile.open(tmp_path / "root.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(secrets.token_hex()))
    foreign = cli.call("import", "--quiet", "--arch=s390x", str(tmp_path / "root.tar"))
    try:
        check_native([image_id(DEFAULT_IMAGE)])
        with pytest.raises(RigError, match="is for s390x"):
            check_native([image_id(DEFAULT_IMAGE), foreign])
    finally:
        cli.call("rmi", foreign)


def test_set_up_names_a_few_of_many_images():
    needs = [ImageNeed(f"absent-{number}") for number in range(3000)]
    assert _describe_images(needs, has_engine=False)[4:] == [
        "the image absent-4",
        "2,995 more images to pull",
    ]
