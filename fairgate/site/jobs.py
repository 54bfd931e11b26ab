"""Long work, done in the background while a page shows its progress. The pages call a job a task.

What a job finds can name claimants, so it stays in memory, for an hour, and only its owner sees it. Whatever
it records is in the ledger, and outlasts a restart.
"""

import hmac
import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from fairgate.api import Programme
from fairgate.api.values import Draft
from fairgate.core.errors import FairgateError, NotFoundError, UsageError, redact_errors
from fairgate.core.progress import progress_watcher
from fairgate.site.stored import download
from fairgate.site.visit import DRAFT_COOKIE, Field, Typed, Viewer, Visit

log = logging.getLogger(__name__)
routes = APIRouter()

KEPT_SECONDS = 3600
_AT_ONCE = 2
_MOST_UNFINISHED = 5
_MOST_KEPT = 20
"""Both are for each person."""
_GONE = (
    "That task is no longer kept. Tasks are forgotten after an hour, an erasure or a restart of the site. "
    "The history shows whatever it recorded."
)


@dataclass(frozen=True, repr=False)
class Outcome:
    """The page that a finished job shows, and the file that it offers."""

    template: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    file_name: str = ""
    file: bytes | None = None


Work = Callable[[Programme], Outcome]


@dataclass(repr=False)
class Job:
    key: str
    owner: str
    role: str
    title: str
    typed: Draft
    started: float = field(default_factory=time.monotonic)
    progress: str = "Waiting for other tasks to finish"
    finished: threading.Event = field(default_factory=threading.Event)
    outcome: Outcome | None = None
    problem: str | None = None
    service_changes: Sequence[str] = ()

    @property
    def seconds(self) -> int:
        return round(time.monotonic() - self.started)

    def is_for(self, visit: Visit) -> bool:
        return (self.owner, self.role) == (visit.owner, visit.account.role)


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lock = threading.RLock()
        self._secret = secrets.token_bytes(32)
        self._threads = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="fairgate-job")
        self._closed = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, daemon=True)

    def start(self, visit: Visit, typed: Draft, title: str, request: Sequence[object], work: Work) -> Job:
        """Start a job, unless this person has made the same `request` and it has not failed."""
        # Keyed, since the key goes into an address and the request may hold an id.
        key = hmac.new(
            self._secret, json.dumps([visit.owner, title, *request]).encode(), "sha256"
        ).hexdigest()
        with self._lock:
            if (earlier := self._jobs.get(key)) and not earlier.problem:
                return earlier
            own = self.of(visit)
            if sum(not each.finished.is_set() for each in own) >= _MOST_UNFINISHED:
                raise UsageError("Several of your tasks are still running. Wait for one to finish.")
            self.forget(lambda job: job in own[_MOST_KEPT - 1 :])
            job = self._jobs[key] = Job(key, visit.owner, visit.account.role, title, typed)
            if self._sweeper.ident is None:
                self._sweeper.start()
        self._threads.submit(_run, job, work, Programme(visit.programme.root, actor=visit.account.actor))
        return job

    def of(self, visit: Visit) -> list[Job]:
        """This person's jobs, newest first."""
        with self._lock:
            return [each for each in reversed(self._jobs.values()) if each.is_for(visit)]

    def find(self, visit: Visit, key: str) -> Job:
        job = self._jobs.get(key)
        if job is None or not job.is_for(visit):
            raise NotFoundError(_GONE)
        return job

    def facts_of(self, visit: Visit, key: str, template: str) -> Mapping[str, Any]:
        """What an earlier step found, such as the preview that an erasure must follow."""
        outcome = self.find(visit, key).outcome
        if outcome is None or outcome.template != template:
            raise NotFoundError(_GONE)
        return outcome.facts

    def forget(self, which: Callable[[Job], bool] = lambda _: True) -> None:
        """Drop finished jobs, with their files and uploads."""
        with self._lock:
            self._jobs = {
                key: job for key, job in self._jobs.items() if not (job.finished.is_set() and which(job))
            }

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown()
        self.forget()

    def _sweep(self) -> None:
        while not self._closed.wait(60):
            self.forget(lambda job: job.seconds > KEPT_SECONDS)


def _run(job: Job, work: Work, programme: Programme) -> None:
    job.progress = "Working"
    try:
        with redact_errors(), progress_watcher(lambda line: setattr(job, "progress", line)):
            job.outcome = work(programme)
    except Exception as error:  # Any but a FairgateError gets here only under FAIRGATE_DEBUG.
        if type(error) is FairgateError:
            log.error("%s", error)
        job.problem = str(error) or type(error).__name__
    finally:
        job.service_changes = [change.message for change in programme.service_changes]
        job.started = time.monotonic()  # Its hour runs from now.
        job.finished.set()


@dataclass(frozen=True, repr=False)
class Starter:
    """Starts the job that one form asks for."""

    jobs: Jobs
    typed: Draft
    once: str
    """Differs each time a page is shown, so that only a repeat of the very same form is taken for one."""

    def start(self, visit: Visit, title: str, work: Work, *given: object) -> Response:
        return self.follow(visit, title, work, self.once, self.typed.reason, *given)

    def follow(self, visit: Visit, title: str, work: Work, *request: object) -> Response:
        """Start a job that is the same from whichever copy of its page it is sent."""
        job = self.jobs.start(visit, self.typed, title, request, work)
        response = RedirectResponse(f"/tasks/{job.key}", 303)
        if visit.draft_for(self.typed.page):
            response.delete_cookie(DRAFT_COOKIE)
        return response


def _starter(request: Request, typed: Typed, once: Field = "") -> Starter:
    return Starter(request.app.state.jobs, typed, once)


Background = Annotated[Starter, Depends(_starter)]


@routes.get("/tasks")
def tasks(request: Request, visit: Viewer) -> Response:
    return visit.page("tasks.html", jobs=request.app.state.jobs.of(visit))


@routes.get("/tasks/{key}")
def task(request: Request, visit: Viewer, key: str, still: bool = False) -> Response:
    job: Job = request.app.state.jobs.find(visit, key)
    finished = job.finished.wait(0.5)
    shared = {"job": job, "typed": job.typed, "here": job.typed.page}
    if finished and (outcome := job.outcome):
        return visit.page(outcome.template, 200, **shared, **outcome.facts)
    page = visit.page("task.html", 409 if finished else 200, **shared, finished=finished, still=still)
    if not (finished or still):
        page.headers["Refresh"] = "2"
    return page


@routes.get("/tasks/{key}/file")
def task_file(request: Request, visit: Viewer, key: str) -> Response:
    outcome = request.app.state.jobs.find(visit, key).outcome or Outcome("")
    return download(outcome.file, outcome.file_name, "application/octet-stream")
