"""What a magic without an ID means: the work that was last shown, and nothing after a refusal."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from IPython.core.error import UsageError

if TYPE_CHECKING:
    from sol_kernel import Episode
    from sol_kernel.api.batch import Batch
    from sol_kernel.domain.record import Record

_GIVE_AN_ID = "Give an ID; %episodes lists them."


class _Work(NamedTuple):
    """How far an episode had come. Its tree would not do: that changes while a live card follows the round."""

    rounds: int
    revisions: int  # by hand


class Focus:
    def __init__(self) -> None:
        self.subject: Episode | Batch | None = None
        self._shown: dict[str, _Work] | None = None  # of each episode, as shown; None while a batch still runs
        self._ever_shown: dict[str, _Work] = {}  # the same, whatever has been shown since
        self._why_nothing = "This kernel has shown no episode yet."

    def clear(self, why: str) -> None:
        """`why` is what the next magic without an ID is told."""
        self.subject = None
        self._why_nothing = why

    def show(self, episode: Episode, record: Record | None = None) -> None:
        """The user is looking at this episode's work: as that record has it, or else as it is now."""
        self.subject = episode
        self._shown = {episode.id: _work_of(record or episode.record)}
        self._ever_shown |= self._shown

    def name(self, subject: Episode | Batch) -> None:
        """A reply named this, without showing its work."""
        if subject != self.subject:
            self.subject = subject
            self._shown = {}

    def show_batch(self, batch: Batch) -> None:
        self.subject = batch
        self._shown = _work_in(batch) if batch.done else None
        self._ever_shown |= self._shown or {}

    def require(self) -> Episode | Batch:
        """The batch, or the live episode of the task. Raises UsageError if no one thing was last shown."""
        from sol_kernel import Episode

        if self.subject is None:
            raise UsageError(f"{self._why_nothing} {_GIVE_AN_ID}")
        live = self.subject.live if isinstance(self.subject, Episode) else self.subject
        return self.subject if live == self.subject else live

    def require_episode(self) -> Episode:
        """Raises UsageError also if a batch was last shown."""
        from sol_kernel import Episode

        subject = self.require()
        if not isinstance(subject, Episode):
            raise UsageError(f"What was last shown is a batch, and this takes one episode. {_GIVE_AN_ID}")
        return subject

    def require_as_shown(self) -> Episode | Batch:
        """For a decision. Raises UsageError also if there is work that the user has not seen."""
        subject = self.require()
        if self._shown is not None:
            for episode in _episodes_of(subject):
                if _is_unseen(episode, self._shown):
                    raise _not_shown(episode.id)
        return subject

    def require_successor_shown(self, named: Episode) -> None:
        """Raises UsageError if the named episode's task went on in another, whose work is open and was not shown."""
        live = named.live
        if live != named and _is_unseen(live, self._ever_shown):
            raise _not_shown(live.id, f"The task of {named.id} went on in {live.id}. ")


def _not_shown(episode: str, opening: str = "") -> UsageError:
    return UsageError(f"{opening}The latest work of {episode} was not shown here. Run: %evidence {episode}")


def _work_of(record: Record) -> _Work:
    return _Work(rounds=len(record.rounds), revisions=len(record.own_revisions))


def _is_unseen(episode: Episode, shown: dict[str, _Work]) -> bool:
    """Work that was already decided does not count."""
    record = episode.record
    return not record.closed and shown.get(episode.id) != _work_of(record)


def _work_in(batch: Batch) -> dict[str, _Work]:
    return {episode.id: _work_of(episode.record) for episode in batch.episodes}


def _episodes_of(subject: Episode | Batch) -> list[Episode]:
    from sol_kernel import Episode

    return [subject] if isinstance(subject, Episode) else subject.episodes
