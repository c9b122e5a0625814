import pytest
from transcript import follow


@pytest.mark.parametrize("page", ["docs/tutorial.md", "docs/gateway-tutorial.md"])
def test_the_page_shows_what_is_printed(page: str) -> None:
    assert follow(page) > 0
