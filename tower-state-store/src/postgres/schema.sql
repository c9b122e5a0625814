INSERT INTO {format} VALUES (2);

CREATE TABLE {table} (
    space      text COLLATE "C" NOT NULL,
    group_id   bigint NOT NULL,
    id         uuid NOT NULL,
    version    bigint NOT NULL,
    format     integer NOT NULL,
    tag        text COLLATE "C",
    created_at timestamptz NOT NULL,
    written_at timestamptz NOT NULL,
    expires_at timestamptz,
    body       text NOT NULL,
    -- The space comes last, since it hardly ever decides a comparison.
    PRIMARY KEY (group_id, id, space)
-- Finished work leaves dead entries in the index of tags, which a listing has to step over.
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX ON {table} (space, tag, created_at, group_id, id) WHERE tag IS NOT NULL;
CREATE INDEX ON {table} (expires_at) WHERE expires_at IS NOT NULL;

-- For operators: a row's key as the 48 hex digits that the API shows.
CREATE OR REPLACE FUNCTION {key}(group_id bigint, id uuid) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT encode(int8send(group_id # (1::bigint << 63)) || uuid_send(id), 'hex') $$;

