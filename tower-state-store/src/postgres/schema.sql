INSERT INTO {format} VALUES (1);

CREATE TABLE {table} (
    space      text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    version    bigint NOT NULL,
    format     integer NOT NULL,
    tag        text COLLATE "C",
    created_at timestamptz NOT NULL,
    written_at timestamptz NOT NULL,
    expires_at timestamptz,
    body       text NOT NULL,
    -- The id comes first, since it nearly always decides a comparison.
    PRIMARY KEY (id, space)
-- Finished work leaves dead entries in the index of tags, which a listing has to step over.
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX ON {table} (space, tag, created_at, id) WHERE tag IS NOT NULL;
CREATE INDEX ON {table} (expires_at) WHERE expires_at IS NOT NULL;
