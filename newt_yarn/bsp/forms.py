"""Which form a job's checkpoints take."""

from newt_yarn.options import Options
from newt_yarn.shipping.codec import Codec
from newt_yarn.shipping.snapshot import Form, Pickled


def form_for(options: Options, codec: Codec) -> Form:
    if not options.faults:
        return Pickled(codec)
    from newt_yarn.bsp.canonical import Canonical

    return Canonical(codec)
