import io
import tarfile

import pytest

from panebench.sandbox.snippets import Snippet
from panebench.sandbox.transfer import unpack


@pytest.mark.slow
def test_an_archive_whose_end_mark_fills_a_read_of_podmans_arrives(container):
    header = tarfile.TarInfo("zeros")
    header.size = 3 * 2**15 - 3 * 512  # less its header and the mark
    unpack(lambda archive: archive.addfile(header, io.BytesIO(bytes(header.size))), container.name)
    assert int(container.run([Snippet("size", "wc -c < /zeros")])[0].output) == header.size
