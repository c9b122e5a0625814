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
    PRIMARY KEY (space, id)
-- Finished work leaves dead entries in the index of tags, which a listing has to step over.
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX ON {table} (space, tag, created_at, id) WHERE tag IS NOT NULL;
CREATE INDEX ON {table} (expires_at) WHERE expires_at IS NOT NULL;

-- Makes a group of conditional writes in one round trip, and returns a row for each. Rows are
-- locked in the order given. Callers sort by key, so two groups cannot deadlock.
CREATE OR REPLACE FUNCTION {write}(
    spaces text[], ids text[], expected bigint[], versions bigint[],
    formats integer[], bodies text[], tags text[], ttls bigint[]
) RETURNS TABLE (stored boolean, clock timestamptz, held {table})
LANGUAGE plpgsql
-- A plan that was made while the table was small is kept when it grows.
SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan
-- A row that someone holds in an open transaction must not stop every other write.
SET lock_timeout = '2s'
AS $$
DECLARE
    w record;
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    <<writes>>
    FOR w IN
        SELECT * FROM unnest(spaces, ids, expected, versions, formats, bodies, tags, ttls)
            AS u (space, id, old, version, format, body, tag, ttl)
    LOOP
        FOR attempt IN 1..100 LOOP
            clock := clock_timestamp();
            IF w.old IS NULL THEN
                INSERT INTO {table} (space, id, version, format, tag, created_at, written_at, expires_at, body)
                VALUES (w.space, w.id, w.version, w.format, w.tag, clock, clock,
                        clock + w.ttl * interval '1 microsecond', w.body)
                ON CONFLICT DO NOTHING;
            ELSE
                UPDATE {table}
                SET version = w.version, format = w.format, tag = w.tag, body = w.body,
                    written_at = clock, expires_at = clock + w.ttl * interval '1 microsecond'
                WHERE space = w.space AND id = w.id AND version = w.old
                    AND (expires_at IS NULL OR expires_at > clock);
            END IF;
            stored := FOUND;
            IF stored THEN
                held := NULL;
                IF w.ttl = 0 THEN
                    DELETE FROM {table} WHERE space = w.space AND id = w.id;
                END IF;
            ELSE
                clock := clock_timestamp();
                SELECT * INTO held FROM {table}
                WHERE space = w.space AND id = w.id AND (expires_at IS NULL OR expires_at > clock);
                -- The condition holds after all: the row in the way has expired, or just changed.
                IF held.version IS NOT DISTINCT FROM w.old THEN
                    DELETE FROM {table} WHERE space = w.space AND id = w.id AND expires_at <= clock;
                    CONTINUE;
                END IF;
            END IF;
            RETURN NEXT;
            CONTINUE writes;
        END LOOP;
        RAISE 'a write has no effect: does a trigger or a row policy suppress it?';
    END LOOP;
END
$$;
