"""A table as chunks of an Arrow IPC stream."""

from collections.abc import Iterator

import pyarrow as pa

from rootrule.errors import InvalidInput
from rootrule.wire.chunks import chunks


def table_chunks(table: pa.Table) -> Iterator[bytes]:
    # A dry run gives the size, so that the buffer is never grown and copied.
    counter = pa.MockOutputStream()
    _write(table, counter)
    buffer = pa.allocate_buffer(counter.size())
    _write(table, pa.FixedSizeBufferWriter(buffer))
    return chunks(memoryview(buffer))


def table_from(data: bytes | bytearray) -> pa.Table:
    try:
        table = pa.ipc.open_stream(data).read_all()
        # Kernels index by what a dictionary column holds, so its content must be checked.
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise InvalidInput(f"The upload is not a whole Arrow IPC stream: {error}") from None
    return table


def _write(table: pa.Table, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
