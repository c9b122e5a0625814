//! Reading the whole of a listing.

use anyhow::Result;

const PAGE_SIZE: usize = 500;

/// Calls `visit` with each page's token and size. It gives the token of the next, if there is one.
pub(crate) async fn for_each<Token>(
    mut visit: impl AsyncFnMut(Option<Token>, usize) -> Result<Option<Token>>,
) -> Result<()> {
    let mut after = visit(None, PAGE_SIZE).await?;
    while after.is_some() {
        after = visit(after, PAGE_SIZE).await?;
    }
    Ok(())
}
