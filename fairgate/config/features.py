"""The columns that a model may use."""

from fairgate.config.base import Name, Section


class Features(Section):
    numeric: tuple[Name, ...] = ()
    categorical: tuple[Name, ...] = ()

    @property
    def names(self) -> list[str]:
        """Every feature that the model sees."""
        return [*self.numeric, *self.categorical]

    @property
    def columns(self) -> list[str]:
        """Every column of an audit file that a feature is made from."""
        return [*self.numeric, *self.categorical]
