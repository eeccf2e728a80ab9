-- What version 2 of the schema adds to version 1: conversations' state.

CREATE TABLE {t}_state (
  log bytea NOT NULL,
  name bytea NOT NULL,
  tag bytea NOT NULL,
  value bytea NOT NULL,
  PRIMARY KEY (log, name)
);

-- The logs whose state is dead. {t}_purge_state deletes it in the background.
CREATE TABLE {t}_dead_state (log bytea PRIMARY KEY);

CREATE TYPE {t}_record AS (name bytea, tag bytea, value bytea);
CREATE TYPE {t}_names AS (first bytea, last bytea);

-- Returns the head and some records, or no row if there is no head. The records are those of
-- `names` or, if that is NULL, those with start <= name < stop.
CREATE FUNCTION {t}_read_state(
  tenant bytea, id bytea, max_bytes bigint, with_values boolean, names bytea[],
  start bytea, stop bytea, max_rows bigint, descending boolean
) RETURNS TABLE (head {t}_conversations, records {t}_record[])
LANGUAGE plpgsql STABLE {index_plans} AS $$
BEGIN
  SELECT * INTO head FROM {t}_conversations c
   WHERE c.id = {t}_read_state.id AND c.tenant = {t}_read_state.tenant;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  IF names IS NULL AND descending THEN
    names := ARRAY(SELECT name FROM {t}_state WHERE log = head.log AND name >= start AND name < stop
                    ORDER BY name DESC LIMIT max_rows);
  ELSIF names IS NULL THEN
    names := ARRAY(SELECT name FROM {t}_state WHERE log = head.log AND name >= start AND name < stop
                    ORDER BY name LIMIT max_rows);
  END IF;
  -- octet_length does not fetch a large value, so records past max_bytes cost little. OFFSET 0
  -- keeps the planner from joining the names to a scan of all the log's records.
  records := ARRAY(
    SELECT (name, tag, value)::{t}_record FROM (
      SELECT s.*, place, sum(size) OVER (ORDER BY place) - size AS size_before
        FROM unnest(names) WITH ORDINALITY wanted (name, place),
        LATERAL (SELECT name, tag, CASE WHEN with_values THEN value ELSE '' END AS value,
                        octet_length(name) + octet_length(value) * with_values::int AS size
                   FROM {t}_state WHERE log = head.log AND name = wanted.name OFFSET 0) s
    ) summed WHERE size_before < max_bytes ORDER BY place);
  RETURN NEXT;
END $$;

-- What one change does to state. `spare_log` is an unused log id. The arrays may be NULL.
CREATE TYPE {t}_state_change AS (
  discards boolean, spare_log bytea, removed {t}_names[], written {t}_record[]
);

-- Like {t}_commit, and also applies the element of `states` at each applied change's position.
CREATE FUNCTION {t}_commit_state(changes {t}_change[], states {t}_state_change[])
RETURNS SETOF bigint LANGUAGE plpgsql {index_plans} AS $$
DECLARE
  place bigint;
  x {t}_change;
  state {t}_state_change;
  gone {t}_names;
BEGIN
  FOREACH place IN ARRAY ARRAY(SELECT {t}_commit(changes)) LOOP
    x := changes[place];
    state := states[place];
    IF state.discards THEN
      INSERT INTO {t}_dead_state VALUES (x.old_log) ON CONFLICT DO NOTHING;
    END IF;
    FOREACH gone IN ARRAY coalesce(state.removed, '{{}}') LOOP
      -- Deleting a large value costs as much as it holds, and moving it to a dead log does not.
      UPDATE {t}_state SET log = state.spare_log
       WHERE log = x.log AND name BETWEEN gone.first AND gone.last AND octet_length(value) > 16384;
      IF FOUND THEN
        INSERT INTO {t}_dead_state VALUES (state.spare_log) ON CONFLICT DO NOTHING;
      END IF;
      DELETE FROM {t}_state WHERE log = x.log AND name BETWEEN gone.first AND gone.last;
    END LOOP;
    IF state.written IS NOT NULL THEN
      INSERT INTO {t}_state SELECT x.log, * FROM unnest(state.written);
    END IF;
    RETURN NEXT place;
  END LOOP;
END $$;

-- Deletes up to max_rows records of one dead log, and ends with the one that reaches max_bytes.
-- Returns false if there is no dead log left. Concurrent callers wait, as in {t}_purge.
CREATE FUNCTION {t}_purge_state(max_rows bigint, max_bytes bigint) RETURNS boolean
LANGUAGE plpgsql {index_plans} AS $$
DECLARE
  dead bytea;
BEGIN
  SELECT log INTO dead FROM {t}_dead_state ORDER BY log LIMIT 1 FOR UPDATE;
  IF NOT FOUND THEN
    RETURN false;
  END IF;
  DELETE FROM {t}_state WHERE log = dead AND name <= (
    SELECT name FROM (
      SELECT name, sum(octet_length(value)) OVER (ORDER BY name) - octet_length(value) AS size_before
        FROM {t}_state WHERE log = dead ORDER BY name LIMIT max_rows
    ) summed WHERE size_before < max_bytes ORDER BY name DESC LIMIT 1);
  IF NOT FOUND THEN
    DELETE FROM {t}_dead_state WHERE log = dead;
  END IF;
  RETURN true;
END $$;

UPDATE {t}_meta SET schema_version = 2;
