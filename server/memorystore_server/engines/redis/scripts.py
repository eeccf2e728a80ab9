"""The Lua scripts. Each touches the keys of one hash tag.

A conversation is a hash (version, floor, head, slots) and a sorted set of rows, each scored by
its sequence and prefixed with it in 16 digits. Versions are compared as text, because a Lua
number would round them.
"""

import hashlib


class Script:
    def __init__(self, source: str) -> None:
        self.source = source
        self.sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


# KEYS: hash, rows, receipts. ARGV: whether to read the slots, then the span, if any.
READ = Script("""#!lua flags=no-writes
local head, floor = unpack(redis.call('HMGET', KEYS[1], 'head', 'floor'))
local slots = ARGV[1] == '1' and redis.call('HGET', KEYS[1], 'slots')
local rows, receipts = {}, {}
for i = 3, #KEYS do receipts[i - 2] = redis.call('GET', KEYS[i]) end
if head and ARGV[2] then
  local from, to = math.max(ARGV[2] + 1, tonumber(floor)), ARGV[3]
  local limit, room, command = tonumber(ARGV[4]), tonumber(ARGV[5]), 'ZRANGEBYSCORE'
  if ARGV[6] == '1' then from, to, command = to, from, 'ZREVRANGEBYSCORE' end
  while #rows < limit and room > 0 do
    local chunk = redis.call(command, KEYS[2], from, to, 'LIMIT', 0, math.min(limit - #rows, 16))
    if #chunk == 0 then break end
    for _, row in ipairs(chunk) do
      if room > 0 then rows[#rows + 1], room = row, room - (#row - 16) end
    end
    from = '(' .. string.sub(chunk[#chunk], 1, 16)
  end
end
return {head, slots, rows, receipts}
""")

# KEYS: hash, rows, this attempt's mark, receipts. Returns the outcome and the version now stored.
#
# A script cannot roll back, so every check comes before the first write. With no `#!lua` line,
# Redis checks its memory at the first write alone: a full server refuses all of a change, and
# still takes a deletion.
COMMIT = Script("""
local position = 0
local function take() position = position + 1; return ARGV[position] end
local old, new, seconds = take(), take(), take()

local version = redis.call('HGET', KEYS[1], 'version') or ''
local mark = redis.call('GET', KEYS[3])
if mark then return {mark, version} end
if version ~= old then return {'refused', version} end
for i = 4, #KEYS do
  if redis.call('EXISTS', KEYS[i]) == 1 then return {'refused', version} end
end

if new == '' and old ~= '' then
  redis.call('UNLINK', KEYS[1], KEYS[2])
elseif new ~= old then
  redis.call('HSET', KEYS[1], 'version', new, 'floor', take(), 'head', take())
  if take() == '1' then redis.call('UNLINK', KEYS[2]) end
  if take() == '1' then redis.call('HSET', KEYS[1], 'slots', take()) end
  for _ = 1, tonumber(take()) do redis.call('ZREMRANGEBYSCORE', KEYS[2], take(), take()) end
  for _ = 1, tonumber(take()) do
    local row = take()
    redis.call('ZADD', KEYS[2], string.sub(row, 1, 16), row)
  end
end
for i = 4, #KEYS do redis.call('SET', KEYS[i], take(), 'EX', seconds) end
-- A client may send a command again. Without a receipt, only the mark keeps the core from taking
-- that for a lost race and writing twice.
if #KEYS == 3 then redis.call('SET', KEYS[3], 'applied', 'EX', 600) end
return {'applied', new}
""")

# KEYS: hash, an attempt's mark. Keeps that attempt from committing, and returns the version.
FENCE = Script("""#!lua flags=allow-oom
redis.call('SET', KEYS[2], 'fenced', 'NX', 'EX', 86400)
return redis.call('HGET', KEYS[1], 'version') or ''
""")

# KEYS: hash, rows. ARGV: the most to remove. Returns how many dead rows went, and the version.
PURGE = Script("""#!lua flags=allow-oom
local floor, version = unpack(redis.call('HMGET', KEYS[1], 'floor', 'version'))
local dead = math.min(redis.call('ZCOUNT', KEYS[2], 0, '(' .. (floor or 0)), tonumber(ARGV[1]))
if dead > 0 then redis.call('ZREMRANGEBYRANK', KEYS[2], 0, dead - 1) end
return {dead, version or ''}
""")

# KEYS: entries, intents. ARGV: a time, an intent, entries. A full server takes it, for deletions.
ANNOUNCE = Script("""#!lua flags=allow-oom
redis.call('ZADD', KEYS[2], ARGV[1], ARGV[2])
for i = 3, #ARGV do redis.call('ZADD', KEYS[1], 0, ARGV[i]) end
""")

# KEYS: entries, intents. ARGV: an intent, entries.
SETTLE = Script("""#!lua flags=allow-oom
for i = 2, #ARGV do redis.call('ZREM', KEYS[1], ARGV[i]) end
redis.call('ZREM', KEYS[2], ARGV[1])
""")
