import pytest

from panebench.plan.images import ImageNeed
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE, ImageIndex, image_id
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


def test_set_up_names_a_few_of_many_images():
    needs = [ImageNeed(f"absent-{number}") for number in range(3000)]
    assert _describe_images(needs, has_engine=False)[4:] == [
        "the image absent-4",
        "2,995 more images to pull",
    ]
