import io
import tarfile

from panebench.sandbox.transfer import write_unpadded


def test_nothing_follows_an_archives_end_mark_and_a_files_own_zeros_stay():
    header, file = tarfile.TarInfo("zeros"), io.BytesIO()
    header.size = 2048
    write_unpadded(lambda archive: archive.addfile(header, io.BytesIO(bytes(2048))), file)
    assert len(file.getvalue()) == 512 + 2048 + 1024
    with tarfile.open(fileobj=io.BytesIO(file.getvalue())) as archive:
        assert archive.extractfile("zeros").read() == bytes(2048)
