"""Writers of the containers that readers are tested on."""

import io
import struct
import tarfile


def write_tar(path, members, form=tarfile.PAX_FORMAT):
    """`members` are pairs of a name and its bytes. Returns each one's offset, size and name."""
    with tarfile.open(path, "w", format=form) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    with tarfile.open(path) as archive:
        return [(member.offset_data, member.size, member.name) for member in archive]


def write_tar_index(path, places, per_sample):
    """As DALI's wds2idx does."""
    words = [f"{name.split('.', 1)[1]} {offset} {size} {name}" for offset, size, name in places]
    lines = [" ".join(words[i : i + per_sample]) for i in range(0, len(words), per_sample)]
    path.write_text("\n".join([f"v1.2 {len(lines)}", *lines, ""]))


def write_records(path, examples):
    """With the tfrecord package. An example maps keys to a value and "byte", "float" or "int"."""
    from tfrecord import TFRecordWriter

    writer = TFRecordWriter(str(path))
    for example in examples:
        writer.write(example)
    writer.close()
    return record_places(path)


def record_places(path):
    """Each record's offset and size."""
    data, places, offset = path.read_bytes(), [], 0
    while offset < len(data):
        places.append((offset, size := 16 + struct.unpack_from("<Q", data, offset)[0]))
        offset += size
    return places


def write_record_index(path, places):
    path.write_text("".join(f"{offset} {size}\n" for offset, size in places))


def spoil(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)
