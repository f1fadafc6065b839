import hashlib

import pytest

from newt_yarn.storage import blobs, locate


@pytest.mark.parametrize("found", [None, b"", b"sta", b"stale", b"state"])
def test_a_content_name_ends_up_with_its_content_and_a_sound_copy_is_left_alone(tmp_path, found):
    file = tmp_path / f"16-{hashlib.sha256(b'state').hexdigest()}"
    if found is not None:
        file.write_bytes(found)
        (tmp_path / "earlier").hardlink_to(file)
    blobs.publish_once(locate(str(file)), [b"st", b"ate"])
    assert file.read_bytes() == b"state"
    assert (file.stat().st_nlink == 2) == (found == b"state")
