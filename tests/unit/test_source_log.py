from newt_yarn.appmaster.mapreduce.sources import SourceLog
from newt_yarn.protocol.control_pb2 import MapSource


def tasks_in(commands):
    return [source.task for command in commands for source in command.sources.sources]


def test_a_worker_gets_each_entry_once_wherever_it_left_off():
    log = SourceLog()
    for task in range(1500):
        log.add(MapSource(task=task))
    for start in (0, 1, 499, 500, 501, 1499, 1500):
        assert tasks_in(log.since(start)) == list(range(start, 1500))


def test_full_pages_are_shared_and_what_was_sent_never_changes():
    log = SourceLog()
    for task in range(700):
        log.add(MapSource(task=task))
    sent = list(log.since(0))
    log.add(MapSource(task=700))
    assert tasks_in(sent) == list(range(700))
    assert next(log.since(0)) is sent[0]
