-- One head for each conversation. Tenants, ids and owners are bytea, because text cannot hold NUL
-- and is compared by locale. In every table, the column named log holds the 16-byte id of a log.
CREATE TABLE {t}_conversations (
  tenant bytea NOT NULL,
  id bytea NOT NULL,
  version bigint NOT NULL,
  log bytea NOT NULL,
  floor bigint NOT NULL,
  owner bytea NOT NULL,
  active_time bigint NOT NULL,
  expire_time bigint NOT NULL,
  data bytea NOT NULL,
  PRIMARY KEY (id, tenant)
);
CREATE INDEX {t}_by_log ON {t}_conversations (log);
CREATE INDEX {t}_by_activity ON {t}_conversations (tenant, active_time, log);
CREATE INDEX {t}_by_owner ON {t}_conversations (owner, tenant, active_time, log) WHERE owner <> '';
CREATE INDEX {t}_by_expiry ON {t}_conversations (expire_time) WHERE expire_time > 0;

CREATE TABLE {t}_slots (log bytea PRIMARY KEY, data bytea NOT NULL);

-- A message is indexed for search some time after its commit, and its terms are NULL until then. A
-- single "indexed up to this rank" counter would not work, because concurrent transactions can
-- commit a lower rank after a higher one.
CREATE TABLE {t}_messages (
  log bytea NOT NULL,
  sequence bigint NOT NULL,
  rank bigint GENERATED ALWAYS AS IDENTITY,
  terms integer[],
  data bytea NOT NULL,
  PRIMARY KEY (log, sequence)
);
CREATE INDEX {t}_waiting ON {t}_messages (rank) WHERE terms IS NULL;
CREATE INDEX {t}_by_rank ON {t}_messages (rank) WHERE terms IS NOT NULL;
CREATE INDEX {t}_by_terms ON {t}_messages USING gin (terms) WHERE terms IS NOT NULL;

-- Each entry says that the messages of a log with after < sequence <= through are dead. {t}_purge
-- deletes them in the background.
CREATE TABLE {t}_discarded (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  log bytea NOT NULL,
  after bigint NOT NULL,
  through bigint NOT NULL
);

CREATE TABLE {t}_receipts (id bytea PRIMARY KEY, data bytea NOT NULL, time bigint NOT NULL);
CREATE INDEX {t}_by_age ON {t}_receipts (time);

CREATE TABLE {t}_meta (schema_version integer NOT NULL);
INSERT INTO {t}_meta VALUES (1);

-- The read and commit functions take an array of requests, to serve many conversations in one round
-- trip. The SET clauses of each function force index scans, even in a plan that was cached while
-- the tables were empty. They apply only while that function runs.

-- One request to {t}_read: a conversation, and which of its slots, receipts and messages to return.
CREATE TYPE {t}_query AS (
  tenant bytea, id bytea, slots boolean, receipt_ids bytea[],
  after bigint, through bigint, max_rows bigint, max_bytes bigint, newest_first boolean
);

-- Returns one row for each query, in order. The function is STABLE, so all of its statements see
-- the same snapshot. It keeps a running sum of message sizes, and stops returning messages once
-- those before have reached max_bytes.
CREATE FUNCTION {t}_read(queries {t}_query[]) RETURNS TABLE (
  version bigint, log bytea, floor bigint, owner bytea, active_time bigint, expire_time bigint,
  data bytea, sequences bigint[], messages bytea[], slots bytea, receipt_ids bytea[],
  receipts bytea[]
) LANGUAGE plpgsql STABLE {index_plans} AS $$
DECLARE
  q {t}_query;
BEGIN
  FOREACH q IN ARRAY queries LOOP
    sequences := NULL; messages := NULL; slots := NULL; receipt_ids := NULL; receipts := NULL;
    SELECT c.version, c.log, c.floor, c.owner, c.active_time, c.expire_time, c.data
      INTO version, log, floor, owner, active_time, expire_time, data
      FROM {t}_conversations c WHERE c.id = q.id AND c.tenant = q.tenant;
    IF q.slots THEN
      SELECT s.data INTO slots FROM {t}_slots s WHERE s.log = {t}_read.log;
    END IF;
    IF q.receipt_ids IS NOT NULL THEN
      SELECT array_agg(r.id), array_agg(r.data) INTO receipt_ids, receipts
        FROM {t}_receipts r WHERE r.id = ANY (q.receipt_ids);
    END IF;
    -- octet_length does not fetch a large value, so messages past max_bytes cost little.
    IF q.newest_first THEN
      SELECT array_agg(s.sequence), array_agg(s.data) INTO sequences, messages FROM (
        SELECT m.sequence, m.data,
               sum(octet_length(m.data)) OVER (ORDER BY m.sequence DESC ROWS UNBOUNDED PRECEDING)
          FROM {t}_messages m
         WHERE m.log = {t}_read.log
           AND m.sequence BETWEEN greatest(q.after + 1, floor) AND q.through
         ORDER BY m.sequence DESC LIMIT q.max_rows
      ) s WHERE s.sum - octet_length(s.data) < q.max_bytes;
    ELSIF q.max_rows > 0 THEN
      SELECT array_agg(s.sequence), array_agg(s.data) INTO sequences, messages FROM (
        SELECT m.sequence, m.data,
               sum(octet_length(m.data)) OVER (ORDER BY m.sequence ROWS UNBOUNDED PRECEDING)
          FROM {t}_messages m
         WHERE m.log = {t}_read.log
           AND m.sequence BETWEEN greatest(q.after + 1, floor) AND q.through
         ORDER BY m.sequence LIMIT q.max_rows
      ) s WHERE s.sum - octet_length(s.data) < q.max_bytes;
    END IF;
    RETURN NEXT;
  END LOOP;
END $$;

CREATE TYPE {t}_row AS (sequence bigint, data bytea);
CREATE TYPE {t}_range AS (first bigint, last bigint);
CREATE TYPE {t}_receipt AS (id bytea, data bytea, time bigint);

-- One request to {t}_commit. The old_ fields describe the head that is expected, and old_version is
-- NULL if none is. The fields from version to data are the new head, and version is NULL if there
-- is to be none. Slots and the arrays are NULL where there is nothing to do.
CREATE TYPE {t}_change AS (
  tenant bytea, id bytea, old_version bigint, old_log bytea, old_floor bigint,
  version bigint, log bytea, floor bigint, owner bytea, active_time bigint, expire_time bigint,
  data bytea, slots bytea, erased {t}_range[], discarded_through bigint,
  edited {t}_row[], added {t}_row[], receipts {t}_receipt[]
);

-- Applies each change whose expected version is the stored one and whose receipts do not exist yet.
-- Returns the positions of those changes in the array, counted from 1. Changes are applied in the
-- order of their keys, so that two calls lock heads in the same order and do not deadlock.
CREATE FUNCTION {t}_commit(changes {t}_change[]) RETURNS SETOF bigint
LANGUAGE plpgsql {index_plans} AS $$
DECLARE
  x record;
  gone {t}_range;
  edit {t}_row;
BEGIN
  FOR x IN SELECT * FROM unnest(changes) WITH ORDINALITY u ORDER BY u.id, u.tenant LOOP
    IF x.receipts IS NOT NULL THEN
      PERFORM FROM {t}_receipts r WHERE r.id = ANY (ARRAY(SELECT id FROM unnest(x.receipts)));
      CONTINUE WHEN FOUND;
    END IF;

    IF x.version IS NOT DISTINCT FROM x.old_version THEN
      PERFORM WHERE x.version IS NOT DISTINCT FROM
        (SELECT version FROM {t}_conversations WHERE id = x.id AND tenant = x.tenant);
    ELSIF x.old_version IS NULL THEN
      INSERT INTO {t}_conversations VALUES (
        x.tenant, x.id, x.version, x.log, x.floor, x.owner, x.active_time, x.expire_time, x.data
      ) ON CONFLICT DO NOTHING;
    ELSIF x.version IS NULL THEN
      DELETE FROM {t}_conversations
       WHERE id = x.id AND tenant = x.tenant AND version = x.old_version;
    ELSE
      UPDATE {t}_conversations
         SET version = x.version, log = x.log, floor = x.floor, owner = x.owner,
             active_time = x.active_time, expire_time = x.expire_time, data = x.data
       WHERE id = x.id AND tenant = x.tenant AND version = x.old_version;
    END IF;
    CONTINUE WHEN NOT FOUND;

    IF x.old_log IS NOT NULL AND (x.slots IS NOT NULL OR x.version IS NULL) THEN
      DELETE FROM {t}_slots WHERE log = x.old_log;
    END IF;
    IF x.slots <> '' AND x.version IS NOT NULL THEN
      INSERT INTO {t}_slots VALUES (x.log, x.slots);
    END IF;
    FOREACH gone IN ARRAY coalesce(x.erased, '{{}}') LOOP
      DELETE FROM {t}_messages WHERE log = x.old_log AND sequence BETWEEN gone.first AND gone.last;
    END LOOP;
    IF x.discarded_through > 0 THEN
      INSERT INTO {t}_discarded (log, after, through)
      VALUES (x.old_log, x.old_floor - 1, x.discarded_through);
    END IF;
    FOREACH edit IN ARRAY coalesce(x.edited, '{{}}') LOOP
      UPDATE {t}_messages SET data = edit.data, rank = DEFAULT, terms = NULL
       WHERE log = x.log AND sequence = edit.sequence;
    END LOOP;
    IF x.added IS NOT NULL THEN
      INSERT INTO {t}_messages (log, sequence, data) SELECT x.log, * FROM unnest(x.added);
    END IF;
    IF x.receipts IS NOT NULL THEN
      INSERT INTO {t}_receipts SELECT * FROM unnest(x.receipts);
    END IF;
    RETURN NEXT x.ordinality;
  END LOOP;
END $$;

-- Deletes up to max_rows messages of the oldest discarded range, and returns false if there is no
-- range left. Concurrent callers wait for the lock on that range and do not skip it, so none of
-- them reports that the purge is complete while another is still deleting.
CREATE FUNCTION {t}_purge(max_rows bigint) RETURNS boolean LANGUAGE plpgsql {index_plans} AS $$
DECLARE
  note {t}_discarded;
  reached bigint;
BEGIN
  SELECT * INTO note FROM {t}_discarded ORDER BY id LIMIT 1 FOR UPDATE;
  IF NOT FOUND THEN
    RETURN false;
  END IF;
  SELECT sequence INTO reached FROM {t}_messages
   WHERE log = note.log AND sequence > note.after AND sequence <= note.through
   ORDER BY sequence OFFSET max_rows - 1 LIMIT 1;
  DELETE FROM {t}_messages
   WHERE log = note.log AND sequence > note.after AND sequence <= coalesce(reached, note.through);
  IF reached IS NULL THEN
    DELETE FROM {t}_discarded WHERE id = note.id;
  ELSE
    UPDATE {t}_discarded SET after = reached WHERE id = note.id;
  END IF;
  RETURN true;
END $$;
