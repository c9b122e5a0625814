-- Makes a group of conditional writes in one round trip. Each row of the answer speaks for the
-- writes at its `places` in the arrays.
--
-- `in_bulk` needs distinct keys, and makes all the writes or none. If one's condition fails, or an
-- expired row is in the way, they are made one by one after all. `look_first` sets aside those
-- whose condition fails, for the price of reading each row.
CREATE OR REPLACE FUNCTION {write}(
    spaces text[], group_ids bigint[], ids uuid[], expected bigint[], versions bigint[],
    formats integer[], bodies text[], tags text[], ttls bigint[], in_bulk boolean, look_first boolean
) RETURNS TABLE (places integer[], stored boolean, clock timestamptz, held {table})
LANGUAGE plpgsql
-- A plan that was made while the table was small is kept when it grows. For the same reason keys
-- are joined by `= ANY`: with a plain `=`, the planner would be free to read the whole index.
SET enable_seqscan = off
SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan
-- A high estimate would have a plan compiled for each group, at a hundred times the cost.
SET jit = off
-- A row that someone holds in an open transaction must not stop every other write.
SET lock_timeout = '2s'
AS $$
DECLARE
    -- Every place. A query would take longer.
    wanted integer[] := array_positions(array_fill(0, ARRAY[cardinality(ids)]), 0);
    swaps integer := cardinality(array_remove(expected, NULL));
    changed integer;
    refused record;
    n integer;
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    clock := clock_timestamp();

    IF in_bulk AND look_first THEN
        FOR refused IN
            SELECT i, live FROM unnest(wanted) i LEFT JOIN {table} live
                ON group_id = ANY (ARRAY[group_ids[i]]) AND id = ids[i] AND space = spaces[i]
                AND (expires_at IS NULL OR expires_at > clock)
            WHERE version IS DISTINCT FROM expected[i]
        LOOP
            places := ARRAY[refused.i];
            stored := false;
            held := refused.live;
            RETURN NEXT;
            wanted := array_remove(wanted, refused.i);
            swaps := swaps - num_nonnulls(expected[refused.i]);
        END LOOP;
        held := NULL;
    END IF;

    IF in_bulk THEN
        BEGIN
            -- Rows are locked in any order, so give up long before the server looks for a deadlock.
            SET LOCAL lock_timeout = '100ms';
            IF swaps < cardinality(wanted) THEN
                INSERT INTO {table} (space, group_id, id, version, format, tag, created_at, written_at, expires_at, body)
                SELECT spaces[i], group_ids[i], ids[i], versions[i], formats[i], tags[i], clock, clock, clock + ttls[i] * interval '1 us', bodies[i]
                FROM unnest(wanted) i WHERE expected[i] IS NULL;
                GET DIAGNOSTICS changed = ROW_COUNT;
                IF changed < cardinality(wanted) - swaps THEN
                    RAISE no_data_found;
                END IF;
            END IF;
            IF swaps > 0 THEN
                UPDATE {table}
                SET (version, format, tag, written_at, expires_at, body)
                    = (versions[i], formats[i], tags[i], clock, clock + ttls[i] * interval '1 us', bodies[i])
                FROM unnest(wanted) i
                WHERE expected[i] IS NOT NULL
                    AND group_id = ANY (ARRAY[group_ids[i]]) AND id = ids[i] AND space = spaces[i]
                    AND version = expected[i] AND (expires_at IS NULL OR expires_at > clock);
                GET DIAGNOSTICS changed = ROW_COUNT;
                IF changed < swaps THEN
                    RAISE no_data_found;
                END IF;
            END IF;
            IF 0 = ANY (ttls) THEN
                DELETE FROM {table} USING unnest(wanted) i
                WHERE ttls[i] = 0
                    AND group_id = ANY (ARRAY[group_ids[i]]) AND id = ids[i] AND space = spaces[i];
            END IF;
            places := wanted;
            stored := true;
            RETURN NEXT;
            RETURN;
        EXCEPTION WHEN unique_violation OR no_data_found OR lock_not_available THEN
        END;
    END IF;

    -- Rows are locked in the order given. Callers sort by key, so they cannot deadlock.
    <<writes>>
    FOREACH n IN ARRAY wanted LOOP
        FOR attempt IN 1..100 LOOP
            clock := clock_timestamp();
            IF expected[n] IS NULL THEN
                INSERT INTO {table} (space, group_id, id, version, format, tag, created_at, written_at, expires_at, body)
                VALUES (spaces[n], group_ids[n], ids[n], versions[n], formats[n], tags[n], clock, clock, clock + ttls[n] * interval '1 us', bodies[n])
                ON CONFLICT DO NOTHING;
            ELSE
                UPDATE {table}
                SET (version, format, tag, written_at, expires_at, body)
                    = (versions[n], formats[n], tags[n], clock, clock + ttls[n] * interval '1 us', bodies[n])
                WHERE (space, group_id, id) = (spaces[n], group_ids[n], ids[n]) AND version = expected[n]
                    AND (expires_at IS NULL OR expires_at > clock);
            END IF;
            stored := FOUND;
            IF NOT stored THEN
                clock := clock_timestamp();
                SELECT * INTO held FROM {table}
                WHERE (space, group_id, id) = (spaces[n], group_ids[n], ids[n]) AND (expires_at IS NULL OR expires_at > clock);
                -- The condition holds after all: the row in the way has expired, or just changed.
                IF held.version IS NOT DISTINCT FROM expected[n] THEN
                    DELETE FROM {table} WHERE (space, group_id, id) = (spaces[n], group_ids[n], ids[n])
                        -- In this form it cannot be planned as a walk over every expired row.
                        AND (expires_at <= clock) IS TRUE;
                    CONTINUE;
                END IF;
            ELSIF ttls[n] = 0 THEN
                DELETE FROM {table} WHERE (space, group_id, id) = (spaces[n], group_ids[n], ids[n]);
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
