-- Work that shares no code with mixed.lua. The arguments are a seed and a number of rounds.
math.randomseed(tonumber(arg[1]))

local function queens(size, row, columns)
  if row > size then return 1 end
  local found = 0
  for column = 1, size do
    local is_free = true
    for above = 1, row - 1 do
      local step = columns[above] - column
      if step == 0 or step == row - above or step == above - row then is_free = false break end
    end
    if is_free then
      columns[row] = column
      found = found + queens(size, row + 1, columns)
    end
  end
  return found
end

local function distance(a, b)
  local above = {}
  for j = 0, #b do above[j] = j end
  for i = 1, #a do
    local row = {[0] = i}
    for j = 1, #b do
      local cost = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + cost)
    end
    above = row
  end
  return above[#b]
end

local function text(length)
  local letters = ""
  for _ = 1, length do letters = letters .. math.random(0, 9) end
  return letters
end

local function walk(steps)
  local queue, first, sum = {{x = 0, y = 0}}, 1, 0
  for _ = 1, steps do
    local at = queue[first]
    queue[#queue + 1] = {x = at.x + math.random(3), y = at.y - 1}
    first, sum = first + 1, sum + at.x
  end
  return sum
end

local sum = 0
for _ = 1, tonumber(arg[2]) do
  sum = sum + queens(7, 1, {}) + distance(text(80), text(80)) + walk(3000)
end
print(sum)
