skip_without_forge()

test_that("a formula gives nearly the estimates of least squares", {
  cars <- transform(datasets::mtcars, gear = factor(gear, c(5, 4, 3)))
  fit <- forge_sample(mpg ~ log(wt) + gear, cars, seed = 1)
  squares <- summary(stats::lm(mpg ~ log(wt) + gear, cars))$coefficients
  found <- summary(fit)[c("b_log_wt", "b_gear_4", "b_gear_3"), "mean"]
  expect_near((found - squares[-1, 1]) / squares[-1, 2], numeric(3), 0.2)
})

test_that("one of R's families counts only with the same link", {
  text <- forge_formula(carb ~ wt, datasets::mtcars, stats::poisson)
  expect_identical(text, forge_formula("carb ~ wt", datasets::mtcars, "poisson"))
  probit <- stats::binomial("probit")
  expect_match(message_of(forge_formula(am ~ wt, datasets::mtcars, probit)), "logit")
  expect_match(message_of(fit_groups(family = "poisson")), "is for a formula")
})

test_that("a fit answers questions", {
  fit <- fit_groups()
  exact <- groups_posterior()
  gap <- summary(fit, expr = 'gap = a["c"] - a["a"]', interval = 0.95)["gap", ]
  ends <- stats::qnorm(c(0.025, 0.975), diff(exact$mean[-2]), sqrt(sum(exact$sd[-2]^2)))
  expect_near(c(gap$lower, gap$upper), ends, 0.08)

  means <- predict(fit, data.frame(g = "b"), expected = TRUE)
  expect_identical(as.vector(means), as.vector(posterior::as_draws_matrix(fit)[, "a[b]"]))

  post <- c(
    'data cell: index(J)[M] from "g" in census', "data n: real[M]",
    "output all = sum(n * a[cell]) / sum(n)"
  )
  census <- list(census = data.frame(g = c("c", "a"), n = c(1, 3)))
  expect_near(mean(predict(fit, census, with = post)), sum(exact$mean * c(3, 0, 1)) / 4, 0.03)
})

test_that("a list names its tables, and a saved fit remembers them", {
  model <- c(
    'data g: index(J)[N] from "g" in survey', "data y: real[N]",
    'data cell: index(J)[M] from "g" in census',
    "param a: real[J] ~ normal(0, 2)", "y ~ normal(a[g], 1)", "output first = a[cell]"
  )
  fit <- forge_sample(model, list(survey = groups, census = data.frame(g = "c")), seed = 1)
  found <- summary(fit, expr = "same = first[1] == a[3]")
  expect_identical(found["same", "mean"], 1)
})

test_that("a matrix of factors is refused, since no file would keep its order", {
  levels <- structure(factor(c("b", "a"), c("b", "a")), dim = c(1, 2))
  expect_match(message_of(echo("index(J)[N, K]", list(x = levels))), "left out")
})
