CREATE TABLE tower_state_format (format INTEGER NOT NULL) STRICT;
INSERT INTO tower_state_format VALUES (2);

-- Rows lie in the order of their insertion, so a group of writes shares a few pages.
-- Times are microseconds since 1970.
CREATE TABLE tower_state (
    space      TEXT NOT NULL,
    id         TEXT NOT NULL,
    version    INTEGER NOT NULL,
    format     INTEGER NOT NULL,
    tag        TEXT,
    created_at INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    expires_at INTEGER,
    body       TEXT NOT NULL
) STRICT;

CREATE UNIQUE INDEX tower_state_key ON tower_state (space, id);
CREATE INDEX tower_state_tag ON tower_state (space, tag, created_at, id) WHERE tag IS NOT NULL;
CREATE INDEX tower_state_expiry ON tower_state (expires_at) WHERE expires_at IS NOT NULL;
