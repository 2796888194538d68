"""What a magic without an ID means: the work that was last shown, and nothing after a refusal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from IPython.core.error import UsageError

if TYPE_CHECKING:
    from sol_kernel import Episode
    from sol_kernel.api.batch import Batch

_GIVE_AN_ID = "Give an ID; %episodes lists them."


class Focus:
    def __init__(self) -> None:
        self.subject: Episode | Batch | None = None
        self._rounds: dict[str, int] | None = None  # of each episode, as shown; None while a batch still runs
        self._ever_shown: dict[str, int] = {}  # the same, whatever has been shown since
        self._why_nothing = "This kernel has shown no episode yet."

    def clear(self, why: str) -> None:
        """`why` is what the next magic without an ID is told."""
        self.subject = None
        self._why_nothing = why

    def show(self, episode: Episode, rounds: int | None = None) -> None:
        """The user is looking at this episode's work: that of the given round, or else of its latest."""
        self.subject = episode
        self._rounds = {episode.id: len(episode.record.rounds) if rounds is None else rounds}
        self._ever_shown |= self._rounds

    def name(self, subject: Episode | Batch) -> None:
        """A reply named this, without showing its work."""
        if subject != self.subject:
            self.subject = subject
            self._rounds = {}

    def show_batch(self, batch: Batch) -> None:
        self.subject = batch
        self._rounds = _rounds_of(batch) if batch.done else None
        self._ever_shown |= self._rounds or {}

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
        if self._rounds is not None:
            for episode in _episodes_of(subject):
                if _is_unseen(episode, self._rounds):
                    raise _not_shown(episode.id)
        return subject

    def require_successor_shown(self, named: Episode) -> None:
        """Raises UsageError if the named episode's task went on in another, whose work is open and was not shown."""
        live = named.live
        if live != named and _is_unseen(live, self._ever_shown):
            raise _not_shown(live.id, f"The task of {named.id} went on in {live.id}. ")


def _not_shown(episode: str, opening: str = "") -> UsageError:
    return UsageError(f"{opening}The latest work of {episode} was not shown here. Run: %evidence {episode}")


def _is_unseen(episode: Episode, shown: dict[str, int]) -> bool:
    """Work that was already decided does not count."""
    record = episode.record
    return not record.closed and shown.get(episode.id) != len(record.rounds)


def _rounds_of(batch: Batch) -> dict[str, int]:
    return {episode.id: len(episode.record.rounds) for episode in batch.episodes}


def _episodes_of(subject: Episode | Batch) -> list[Episode]:
    from sol_kernel import Episode

    return [subject] if isinstance(subject, Episode) else subject.episodes
