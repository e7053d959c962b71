-- Ordinary work for a Lua interpreter. The arguments are a seed and a number of rounds.
local seed, rounds = tonumber(arg[1]), tonumber(arg[2])

local function random(limit)
  seed = (seed * 1103 + 12345) % 2147483647
  return seed % limit + 1
end

local function tree(depth)
  if depth == 0 then return {value = random(100)} end
  return {left = tree(depth - 1), right = tree(depth - random(math.min(depth, 2))), value = depth}
end

local function total(node)
  if not node then return 0 end
  return node.value + total(node.left) + total(node.right)
end

local function count_words(size)
  local words, counts, most = {}, {}, 0
  for i = 1, size do words[i] = string.char(96 + random(26), 96 + random(26)):rep(random(3)) end
  for word in table.concat(words, " "):gmatch("%a+") do counts[word] = (counts[word] or 0) + 1 end
  for _, count in pairs(counts) do most = math.max(most, count) end
  return most
end

local function median(size)
  local list = {}
  for i = 1, size do list[i] = random(100000) end
  table.sort(list, function(a, b) return a > b end)
  return list[math.floor(size / 2)]
end

local function primes(limit)
  local crossed, count = {}, 0
  for i = 1, limit do crossed[i] = false end
  for i = 2, limit do
    if not crossed[i] then
      count = count + 1
      for multiple = i * i, limit, i do crossed[multiple] = true end
    end
  end
  return count
end

local Body = {}
Body.__index = Body
function Body:move(time)
  self.speed = self.speed - self.place * time
  self.place = self.place + self.speed * time
end

local function swing(steps)
  local body = setmetatable({place = random(10), speed = 0}, Body)
  for _ = 1, steps do body:move(0.01) end
  return body.place
end

local sum = 0
for _ = 1, rounds do
  sum = sum + total(tree(10 + random(4))) + count_words(500 + random(1000))
    + median(500 + random(1000)) + primes(5000 + random(10000)) + swing(5000 + random(5000))
end
print(sum)
