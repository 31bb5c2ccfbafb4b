"""Lists come a page at a time, in the envelope that AgentOS uses."""

import math
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query

from evald.web.api.schemas import Meta

MAX_LIMIT = 1000
PageNumber = Annotated[int, Query(ge=1, le=10**9)]


@dataclass(frozen=True, slots=True)
class Paging:
    """Which page of a list is asked for."""

    page: int
    limit: int

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.limit

    def pages(self, total: int) -> int:
        """How many pages a list of this length has."""
        return math.ceil(total / self.limit)

    def meta(self, total: int, *, search_time_ms: float | None = None) -> Meta:
        """The `meta` of this page of a list of this length."""
        return Meta(
            page=self.page,
            limit=self.limit,
            total_count=total,
            total_pages=self.pages(total),
            search_time_ms=search_time_ms,
        )


async def _paging(page: PageNumber = 1, limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = 20) -> Paging:
    return Paging(page, limit)


Paged = Annotated[Paging, Depends(_paging)]
