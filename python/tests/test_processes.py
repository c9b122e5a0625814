"""Ctrl-C, exit, a kill and a fork, each in a real process."""

import signal
from pathlib import Path

import pytest
from support import books, eventually, listed, next_line, output_of, script, started

pytestmark = pytest.mark.usefixtures("folder")

PAY = """
    @harness.write(identity=["order"], risk="auto", timeout="1m", polled=True, inline=bool(os.getenv("INLINE")))
    def pay(order: int) -> int:
        book(order)
        if os.getenv("HOLD"):
            say("running")
            while not os.path.exists("go"):
                time.sleep(0.01)
        return order
"""
PAY_SOON = """
    @harness.write(identity=["order"], risk="auto", timeout="1m")
    async def pay_soon(order: int) -> int:
        book(order)
        say("running")
        await asyncio.sleep(1000)
"""
REPEAT = "say(harness.call('pay', {'order': 7}).text.split(':')[0])"


@pytest.fixture
def hold(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOLD", "1")


@pytest.mark.usefixtures("hold")
def test_after_ctrl_c_a_write_that_returns_is_recorded() -> None:
    with started(*script(PAY, "try: pay(7)\nfinally: say('interrupted')")) as process:
        assert next_line(process) == "running"
        process.send_signal(signal.SIGINT)
        assert next_line(process) == "interrupted"
        Path("go").touch()
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
        assert process.returncode == -signal.SIGINT
    assert output_of(PAY, REPEAT) == ["REPLAYED"] and books() == ["7"]


@pytest.mark.usefixtures("hold")
@pytest.mark.parametrize("how", ["once", "twice", "inline", "async"])
def test_after_ctrl_c_a_write_that_hangs_is_in_doubt(how: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("INLINE", "1" if how == "inline" else "")
    with started(*script(PAY, PAY_SOON, "asyncio.run(pay_soon(7))" if how == "async" else "pay(7)")) as process:
        assert next_line(process) == "running"
        process.send_signal(signal.SIGINT)
        if how == "twice":
            assert process.stderr and any("still running" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    assert len(listed("ledger")) == 1 and books() == ["7"]


def test_after_ctrl_c_an_approval_sends_nothing() -> None:
    waiting = """
        pay = harness.write(lambda order: book(order), name="pay", identity="all", risk="review")
        try:
            harness.start(), say("started"), pay(7)
        except KeyboardInterrupt:
            harness.approvals.approve(harness.approvals.pending()[0].id, by="ann")
            time.sleep(1.5)
            say(os.path.exists("books"))
            pay(7)
    """
    with started(*script(waiting)) as process:
        assert next_line(process) == "started"
        eventually(lambda: listed("approvals"))
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[0] == "False\n"
    assert books() == ["7"]


def test_exit_records_a_write_whose_caller_has_timed_out() -> None:
    late = """
        @harness.write(identity=["order"], risk="auto", timeout="500ms")
        def pay(order: int) -> int:
            book(order)
            threading.main_thread().join()
            return order
    """
    assert output_of(late, REPEAT) == ["Error TIMEOUT"]
    assert output_of(late, REPEAT) == ["REPLAYED"] and books() == ["7"]


def test_exit_under_busy_daemon_threads_loses_nothing() -> None:
    busy = """
        def work(first):
            try:
                for order in range(first, first + 100_000):
                    if not harness.call("pay", {"order": order}).failure and order == first + 5:
                        ready.release()
            except RuntimeError:
                pass

        ready = threading.Semaphore(0)
        for n in range(8):
            threading.Thread(target=work, args=[n * 100_000], daemon=True).start()
        for n in range(8):
            ready.acquire()
    """
    output_of(PAY, busy)
    paid = books()
    again = """
        orders = map(int, open("books").read().split())
        say(all(harness.call("pay", {"order": order}).replayed for order in orders))
        for n in range(8):
            pay(max(order for order in map(int, open("books").read().split()) if order // 100_000 == n) + 1)
    """
    # Each effect is recorded as done, and no thread's next call has left a claim behind.
    assert output_of(PAY, again) == ["True"] and len(books()) == len(set(paid)) + 8


def test_a_call_from_an_exit_handler_works() -> None:
    assert output_of(PAY, "import atexit; pay(6); atexit.register(lambda: say(pay(7)))") == ["7"]


@pytest.mark.usefixtures("hold")
def test_a_killed_write_is_not_sent_again() -> None:
    with started(*script(PAY, "pay(7)")) as process:
        assert next_line(process) == "running"
    impatient = "harness.write(pay.__wrapped__, identity=['order'], risk='auto', timeout='300ms')\n"
    assert output_of(PAY, impatient, REPEAT) == ["Error IN_PROGRESS"] and books() == ["7"]


@pytest.mark.parametrize("before", ["", "pay(0)"])
def test_forked_workers_share_the_ledger(before: str) -> None:
    pool = """
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(4) as pool:
            assert pool.map(pay, list(range(20)) * 3, chunksize=1) == list(range(20)) * 3
        assert pay(19) == 19
    """
    output_of(PAY, before, pool)
    assert sorted(map(int, books())) == list(range(20))


def test_a_pools_worker_does_not_stay_in_the_run_that_forked_it() -> None:
    pool = """
        import multiprocessing

        def pay_in(run, order):
            with harness.run(run):
                return pay(order)

        with harness.run("ann"):
            pay(7)
            pool = multiprocessing.get_context("fork").Pool(1)
        with pool, harness.run("bob"):
            try:
                pool.apply(pay, [7])
            except PolicyError as error:
                say("forked in the run 'ann'" in str(error))
            pool.starmap(pay_in, [("ann", 7), ("bob", 7)])
    """
    assert output_of(PAY, pool) == ["True"] and books() == ["7", "7"]


def test_a_set_at_any_depth_is_the_same_in_every_process(monkeypatch: pytest.MonkeyPatch) -> None:
    mail = """
        import dataclasses, pydantic

        @dataclasses.dataclass(frozen=True, slots=True)
        class Group:
            members: frozenset[str]

        class Mail(pydantic.BaseModel, extra="allow"):
            groups: list[Group]

        @harness.write(identity="all", risk="auto")
        def send(mail: Mail, **more: object) -> None:
            book(type(mail.groups[0].members).__name__)

        names = frozenset("abcdefgh")
        send(Mail(groups=[Group(names)], copies=names), hidden=[{names}])
        say(harness.last_outcome().replayed)
    """
    for seed, replayed in enumerate(["False", "True", "True"], 1):
        monkeypatch.setenv("PYTHONHASHSEED", str(seed))
        assert output_of(mail) == [replayed]
    assert books() == ["frozenset"]


def test_a_child_keeps_its_records_when_its_parent_ends() -> None:
    """With an inherited connection, the parent would delete the log that the child writes to."""
    daemon = """
        pay(1)
        parent, (has_opened, opened) = os.getpid(), os.pipe()
        if os.fork():
            os.read(has_opened, 1)
            pay(2)
            sys.exit()
        pay(3)
        os.write(opened, b".")
        while os.getppid() == parent:
            time.sleep(0.01)
        pay(7)
        os._exit(0)
    """
    output_of(PAY, daemon)
    assert output_of(PAY, REPEAT) == ["REPLAYED"] and sorted(books()) == ["1", "2", "3", "7"]


def test_forking_among_calls_disturbs_none() -> None:
    forks = """
        def work(order):
            while not done.is_set():
                pay(order := order + 1)

        @harness.write(identity="all", risk="auto", timeout="1m")
        def in_child(order: int) -> int:
            if child := os.fork():
                return os.waitpid(child, 0)[1]
            os._exit(pay(order) - order)

        done = threading.Event()
        threads = [threading.Thread(target=work, args=[n * 100_000]) for n in range(1, 5)]
        for thread in threads:
            thread.start()
        try:
            for order in range(20):
                if order % 2:
                    assert in_child(order) == 0
                elif child := os.fork():
                    assert os.waitpid(child, 0)[1] == 0
                else:
                    threads = []
                    sys.exit(pay(order) - order)
        finally:
            done.set()
            for thread in threads:
                thread.join()
    """
    output_of(PAY, forks)
    paid = list(map(int, books()))
    assert len(set(paid)) == len(paid) and set(range(20)) <= set(paid) and listed("ledger") == []
