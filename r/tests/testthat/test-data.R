skip_without_forge()

both_forms <- function(...) list(data.frame(...), list(...))

test_that("numbers go in and come back with every bit", {
  # R's own reader misreads about one of these in a thousand.
  ordinary <- c(sin(1:4800) * 10^(-24:15), 0.1, 1e5, 2^53, 5e-324)
  for (x in list(ordinary, c(ordinary[1:96], 1e18, 1e308, Inf, -Inf))) {
    for (data in both_forms(x = x)) expect_identical(echo("real[N]", data), x)
  }
})

test_that("arrays keep their shape and orientation", {
  x <- array(as.numeric(1:60), c(3, 4, 5))
  picked <- received(c("data x: real[A, B, C]", "output o = x[2, 1, 3]"), list(x = x))
  expect_identical(picked, c(o = x[2, 1, 3]))
  expect_identical(echo("real[3, 4, 5]", list(x = x)), as.vector(x))
  expect_identical(echo("real[1, 3]", list(x = rbind(c(4, 5, 6)))), c(4, 5, 6))
  expect_identical(echo("real[3, 1]", list(x = cbind(c(4, 5, 6)))), c(4, 5, 6))
  expect_identical(echo("real[2, 2]", list(x = list(c(1, 2), c(3, 4)))), c(1, 3, 2, 4))
  expect_identical(echo("int[2]", list(x = table(c("a", "a", "b")))), c(2, 1))
})

test_that("one value is a scalar or a vector, and no values are an empty array", {
  for (data in both_forms(x = 7)) {
    expect_identical(echo("real", data), 7)
    expect_identical(echo("int[N]", data), 7)
  }
  expect_identical(received("data N: int\noutput o = N", list(N = 1e5)), c(o = 1e5))
  for (data in both_forms(x = numeric())) {
    expect_identical(received("data x: real[N]\noutput o = N", data), c(o = 0))
  }
  sizes <- received("data x: real[N, K]\noutput o = [N, K]", list(x = matrix(0, 2, 0)))
  expect_identical(unname(sizes), c(2, 0))
})

test_that("a data frame may have matrices and lists for columns", {
  rows <- data.frame(id = 1:3)
  rows$x <- matrix(c(1, 2, 4, 8, 16, 32), 3)
  expect_identical(echo("real[N, 2]", rows), c(1, 2, 4, 8, 16, 32))
  rows$x <- scale(c(1, 2, 3))
  expect_identical(echo("real[N]", rows), c(-1, 0, 1))
  rows$x <- list(c(1, 2), c(3, 4), c(5, 6))
  expect_identical(echo("real[N, 2]", rows), c(1, 3, 5, 2, 4, 6))
})

test_that("logicals are 1 and 0, and dates are labels", {
  for (data in both_forms(x = c(TRUE, FALSE))) expect_identical(echo("int[N]", data), c(1, 0))
  for (data in both_forms(g = as.Date(c("2024-02-29", "2023-12-31")))) {
    expect_identical(labels_of(data), c("2023-12-31", "2024-02-29"))
  }
})

test_that("an integer64 is exact", {
  skip_if_not_installed("bit64")
  for (data in both_forms(x = bit64::as.integer64(c("9007199254740992", "9007199254740993")))) {
    expect_identical(received("data x: int[N]\noutput o = x[2] - x[1]", data), c(o = 1))
  }
  x <- structure(bit64::as.integer64(1:6), dim = 2:3)
  expect_identical(echo("int[2, 3]", list(x = x)), as.numeric(1:6))
})

test_that("tibbles, data tables and lists of tables are data", {
  skip_if_not_installed("tibble")
  skip_if_not_installed("data.table")
  model <- "
    data name: index(J)[J]
    data height: real[J]
    data town: index(J)[N]
    output o = height[town]
  "
  towns <- tibble::tibble(name = c("Ry", "Aars"), height = c(10, 20))
  rows <- data.table::data.table(town = c("Aars", "Aars", "Ry"))
  expect_identical(unname(received(model, list(towns = towns, rows = rows))), c(20, 20, 10))
})

test_that("a factor keeps the order of its levels, and an ordered one keeps them all", {
  levels <- c("low", "middle", "high")
  values <- c("high", "low", "high")
  for (data in both_forms(g = factor(values, levels))) {
    expect_identical(labels_of(data), c("low", "high"))
  }
  for (data in both_forms(g = ordered(values, levels))) {
    counts <- received("data g: index(J)[N]\noutput n = cumsum(bincount(g))", data)
    expect_identical(counts, c(`n[low]` = 1, `n[middle]` = 1, `n[high]` = 3))
  }
})

test_that("labels keep their text, in any encoding and locale", {
  labels <- c("\"q\" \\", "Lee, A", "NA", "a[1]", "caf\u00e9", "\u65e5\u672c")
  given <- replace(labels, 5, iconv(labels[[5]], "UTF-8", "latin1"))
  for (data in c(both_forms(g = given), both_forms(g = factor(given, given)))) {
    expect_identical(labels_of(data), labels)
    expect_identical(withr::with_locale(c(LC_CTYPE = "C"), labels_of(data)), labels)
  }
  for (data in both_forms(g = c(0.1, 1e5))) expect_identical(labels_of(data), c("0.1", "100000"))
})

test_that("NA is a missing value of every type", {
  for (x in list(c(1, NA, 0), c(1, NaN, 0), c(1L, NA, 0L), c(TRUE, NA, FALSE))) {
    for (data in both_forms(x = x)) {
      expect_match(message_of(echo("real[N]", data)), "missing.*`drop_missing`")
      expect_identical(echo("real[N]", data, drop_missing = TRUE), c(1, 0))
    }
  }
  for (g in list(c("a", NA, "b"), factor(c("a", NA, "b")), addNA(factor(c("a", NA, "b"))))) {
    for (data in both_forms(g = g)) {
      expect_identical(labels_of(data, drop_missing = TRUE), c("a", "b"))
    }
  }
})

test_that("what is not data matters only if the model uses it", {
  time <- as.POSIXct("2024-02-29 12:00", tz = "UTC") + 0:1
  for (data in both_forms(x = c(1, 2), time = time, span = time - time, z = c(1i, 2i))) {
    expect_identical(echo("real[N]", data), c(1, 2))
    expect_match(message_of(echo("real[N] from \"time\"", data)), "time.*numbers")
    expect_match(message_of(echo("real[N] from \"span\"", data)), "span.*numbers")
    expect_match(message_of(echo("real[N] from \"z\"", data)), "left out.*`data\\$z`")
  }
  expect_identical(echo("real", list(x = 1, f = sum, fit = lm(dist ~ speed, cars))), 1)
  expect_match(message_of(echo("real[N]", 1:3)), "`data` must be")
  expect_match(message_of(echo("real[N]", list(1:3))), "`data[[1]]` must be", fixed = TRUE)
})
