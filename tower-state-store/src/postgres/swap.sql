WITH swapped AS (
    UPDATE {table} held
    SET (version, format, body, tag, written_at, expires_at) = (
        w.version, w.format, w.body, w.tag, statement_timestamp(), statement_timestamp() + w.ttl * interval '1 us')
    FROM json_to_record($1::text::json) AS w (
        space text, group_id bigint, id uuid, expected bigint, version bigint,
        format integer, body text, tag text, ttl bigint, patience text)
    WHERE (held.space, held.group_id, held.id, held.version) = (w.space, w.group_id, w.id, w.expected)
        AND (held.expires_at IS NULL OR held.expires_at > statement_timestamp())
        AND {settings}
    RETURNING set_config('idle_in_transaction_session_timeout', w.patience, true)
)
-- Plain SQL has no RAISE, so a cast that fails is what aborts the transaction.
SELECT CAST(CASE count(*) WHEN 1 THEN '1' ELSE 'this database does not hold the claim' END AS integer) FROM swapped
