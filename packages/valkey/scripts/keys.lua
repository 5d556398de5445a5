-- Dumps the selected database's keys from the SCAN cursor in ARGV[1] on. It returns a line with the next cursor,
-- and then a RESTORE command for each key. No client runs meanwhile, so a batch is kept small.
local maxBytes, maxScans = 4 * 2 ^ 20, 2000
-- The server takes no longer argument, and no later time than a signed 64-bit number holds.
local maxPayload, maxExpiry = 512 * 2 ^ 20, 2 ^ 62

local parts, bytes = { '' }, 0

local function addCommand(arguments)
  parts[#parts + 1] = '*' .. #arguments .. '\r\n'
  for _, argument in ipairs(arguments) do
    parts[#parts + 1] = '$' .. #argument .. '\r\n'
    parts[#parts + 1] = argument
    parts[#parts + 1] = '\r\n'
    bytes = bytes + #argument
  end
end

local cursor, scans = ARGV[1], 0
repeat
  -- A page can't be left half done, so it must have few keys.
  local page = server.call('SCAN', cursor, 'COUNT', 1)
  cursor, scans = page[1], scans + 1
  for _, key in ipairs(page[2]) do
    local payload = server.call('DUMP', key)
    if payload and #payload > maxPayload then
      return server.error_reply('a key takes over 512 MiB, which only a backup of the whole server can bring back')
    elseif payload then
      local expiry = math.min(math.max(server.call('PEXPIRETIME', key), 0), maxExpiry)
      -- SCAN may return a key twice.
      addCommand({ 'RESTORE', key, string.format('%.0f', expiry), payload, 'ABSTTL', 'REPLACE' })
    end
  end
until cursor == '0' or bytes >= maxBytes or scans == maxScans

parts[1] = cursor .. '\n'
return table.concat(parts)
