-- Makes a group of conditional writes in one round trip. Each row of the answer speaks for the
-- writes at its `places` in the arrays.
--
-- One by one, rows are locked in the order given. Callers sort by key, so they cannot deadlock.
-- `in_bulk` is faster, but needs distinct ids and locks in any order. So it gives up on a lock
-- long before the server would look for a deadlock, and the caller falls back to one by one.
CREATE OR REPLACE FUNCTION {write}(
    spaces text[], ids text[], expected bigint[], versions bigint[],
    formats integer[], bodies text[], tags text[], ttls bigint[], in_bulk boolean
) RETURNS TABLE (places integer[], stored boolean, clock timestamptz, held {table})
LANGUAGE plpgsql
-- A plan that was made while the table was small is kept when it grows.
SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan
-- A high estimate of its cost would have the plan compiled for each group, at a hundred times the cost.
SET jit = off
-- A row that someone holds in an open transaction must not stop every other write.
SET lock_timeout = '2s'
AS $$
DECLARE
    done integer[] := ARRAY[]::integer[];
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    IF in_bulk THEN
        SET LOCAL lock_timeout = '100ms';
        clock := clock_timestamp();
        WITH wanted AS NOT MATERIALIZED (
            SELECT i FROM generate_subscripts(ids, 1) i WHERE ttls[i] IS DISTINCT FROM 0
        ), inserted AS (
            INSERT INTO {table} (space, id, version, format, tag, created_at, written_at, expires_at, body)
            SELECT spaces[i], ids[i], versions[i], formats[i], tags[i], clock, clock, clock + ttls[i] * interval '1 us', bodies[i]
            FROM wanted WHERE expected[i] IS NULL
            ON CONFLICT DO NOTHING
            RETURNING array_position(ids, id)
        ), swapped AS (
            UPDATE {table}
            SET (version, format, tag, written_at, expires_at, body)
                = (versions[i], formats[i], tags[i], clock, clock + ttls[i] * interval '1 us', bodies[i])
            FROM wanted
            -- A join on the key would leave the planner free to read the whole index.
            WHERE expected[i] IS NOT NULL
                AND ctid = (SELECT ctid FROM {table} WHERE id = ids[i] AND space = spaces[i])
                AND version = expected[i] AND (expires_at IS NULL OR expires_at > clock)
            RETURNING i
        )
        SELECT ARRAY(TABLE inserted UNION ALL TABLE swapped) INTO done;
        places := done;
        stored := true;
        RETURN NEXT;
        IF cardinality(done) = cardinality(ids) THEN
            RETURN;
        END IF;
    END IF;

    <<writes>>
    FOR n IN 1..cardinality(ids) LOOP
        CONTINUE WHEN n = ANY (done);
        FOR attempt IN 1..100 LOOP
            clock := clock_timestamp();
            IF expected[n] IS NULL THEN
                INSERT INTO {table} (space, id, version, format, tag, created_at, written_at, expires_at, body)
                VALUES (spaces[n], ids[n], versions[n], formats[n], tags[n], clock, clock, clock + ttls[n] * interval '1 us', bodies[n])
                ON CONFLICT DO NOTHING;
            ELSE
                UPDATE {table}
                SET (version, format, tag, written_at, expires_at, body)
                    = (versions[n], formats[n], tags[n], clock, clock + ttls[n] * interval '1 us', bodies[n])
                WHERE space = spaces[n] AND id = ids[n] AND version = expected[n]
                    AND (expires_at IS NULL OR expires_at > clock);
            END IF;
            stored := FOUND;
            IF NOT stored THEN
                clock := clock_timestamp();
                SELECT * INTO held FROM {table}
                WHERE space = spaces[n] AND id = ids[n] AND (expires_at IS NULL OR expires_at > clock);
                -- The condition holds after all: the row in the way has expired, or just changed.
                IF held.version IS NOT DISTINCT FROM expected[n] THEN
                    DELETE FROM {table} WHERE space = spaces[n] AND id = ids[n] AND expires_at <= clock;
                    CONTINUE;
                END IF;
            ELSIF ttls[n] = 0 THEN
                DELETE FROM {table} WHERE space = spaces[n] AND id = ids[n];
            END IF;
            places := ARRAY[n];
            RETURN NEXT;
            held := NULL;
            CONTINUE writes;
        END LOOP;
        RAISE 'a write has no effect: does a trigger or a row policy suppress it?';
    END LOOP;
END
$$;
