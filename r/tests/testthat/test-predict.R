skip_without_forge()

fit <- fit_groups()

test_that("predictions have the closed form's mean and sd", {
  exact <- groups_posterior()
  draws <- expect_silent(predict(fit, data.frame(g = factor(c("c", "a"), c("c", "a")))))
  expect_s3_class(draws, "draws_matrix")
  expect_identical(colnames(draws), c("y[1]", "y[2]"))
  expect_identical(posterior::nchains(draws), 4L)
  expect_near(colMeans(draws), exact$mean[c(3, 1)], 0.07)
  expect_near(apply(draws, 2, sd), sqrt(1 + exact$sd[c(3, 1)]^2), 0.05)
  expect_identical(dim(predict(fit)), c(4000L, 40L))
})

test_that("`draws`, `seed` and `drop_missing` reach the prediction", {
  expect_identical(dim(predict(fit, list(g = "a"), draws = 7)), c(7L, 1L))
  expect_identical(predict(fit, draws = 1, seed = 1), predict(fit, draws = 1))
  expect_false(identical(predict(fit, draws = 1, seed = 2), predict(fit, draws = 1)))
  expect_warning(draws <- predict(fit, list(g = c("a", NA, "b")), drop_missing = TRUE), "1 ")
  expect_identical(ncol(draws), 2L)
  expect_match(message_of(predict(fit, data = groups)), "`newdata`")
  expect_match(message_of(predict(fit, list())), "holds no data")
})

test_that("a predicted output is that of the same draw", {
  fit <- forge_sample(c(groups_model, "output twice = 2 * a"), groups, seed = 1)
  twice <- posterior::as_draws_array(predict(fit))[, , "twice[b]"]
  expect_identical(as.vector(twice), 2 * as.vector(posterior::as_draws(fit)[, , "a[b]"]))
})

test_that("a category is its position among the labels", {
  model <- "
    data k: index(K)[N]
    param p: simplex[K] ~ dirichlet([1.0 for j in 1:K])
    k ~ categorical(p)
  "
  labels <- c("'-1", "-1", "=1+1", "NA", "a, \"b\"", "caf\u00e9")
  counts <- c(1, 3, 6, 10, 15, 24)
  fit <- quietly(forge_sample(model, list(k = rep(labels, counts)), seed = 1))
  expect_message(draws <- predict(fit, draws = 1000), "3 is =1\\+1")
  expect_identical(attr(draws, "labels"), list(k = labels))
  expect_near(tabulate(draws) / length(draws), (counts + 1) / sum(counts + 1), 0.01)
})

test_that("data files that have moved are given as `fit_data`", {
  file <- withr::local_tempfile(fileext = ".csv")
  writeLines(c("g,y", sprintf("%s,%.17g", groups$g, groups$y)), file)
  from_file <- fit_groups(file)
  unlink(file)
  expect_match(message_of(predict(from_file)), "`fit_data`")
  expect_identical(predict(from_file, draws = 4, fit_data = groups), predict(fit, draws = 4))
})

test_that("loo agrees with the package loo, and with the closed form", {
  a <- unclass(posterior::as_draws_matrix(fit))[, paste0("a[", groups$g, "]")]
  log_likelihood <- unname(t(dnorm(groups$y, t(a), log = TRUE)))
  wanted <- loo::loo(log_likelihood, r_eff = 1)
  found <- expect_silent(loo::loo(fit))
  expect_identical(dim(found), dim(wanted))
  expect_identical(dimnames(found$estimates), dimnames(wanted$estimates))
  expect_near(found$estimates[, "Estimate"], wanted$estimates[, "Estimate"], 0.01)
  expect_equal(found$estimates[, "SE"], wanted$estimates[, "SE"], tolerance = 0.02)
  for (name in c("elpd_loo", "p_loo", "looic")) {
    expect_near(found$pointwise[, name], wanted$pointwise[, name], 0.002)
  }
  expect_near(loo::pareto_k_values(found), loo::pareto_k_values(wanted), 0.15)

  exact <- vapply(seq_len(nrow(groups)), function(i) {
    rest <- groups_posterior(groups[-i, ])
    j <- match(groups$g[[i]], c("a", "b", "c"))
    dnorm(groups$y[[i]], rest$mean[[j]], sqrt(1 + rest$sd[[j]]^2), log = TRUE)
  }, 0)
  expect_near(found$pointwise[, "elpd_loo"], exact, 0.03)
})

test_that("loo's own functions take the result", {
  found <- loo::loo(fit)
  pooled <- loo::loo(fit_groups(transform(groups, g = "all")))
  expect_output(print(found), "4000 by 40.*elpd_loo.*All Pareto k estimates are good")
  expect_equal(unname(loo::pareto_k_table(found)[, "Count"]), c(40, 0, 0))
  compared <- loo::loo_compare(list(pooled = pooled, grouped = found))
  gain <- found$estimates["elpd_loo", 1] - pooled$estimates["elpd_loo", 1]
  expect_gt(gain, 0)
  expect_equal(as.numeric(compared[, "elpd_diff"]), c(0, -gain))
})

test_that("an unreliable observation is a warning, and a bad Pareto k", {
  lone <- fit_groups(rbind(groups, data.frame(g = "d", y = 8)))
  expect_warning(found <- loo::loo(lone), "y\\[41\\]", class = "forge_warning")
  expect_identical(loo::pareto_k_ids(found), 41L)
  expect_output(print(found), "Pareto k diagnostic values")
})

test_that("`only` scores one variable, and the prior has no score", {
  model <- c(groups_model, "data z: real[M]", "z ~ normal(a[1], 1)")
  both <- forge_sample(model, list(groups, z = c(1, 1.5)), seed = 1)
  expect_identical(rownames(loo::loo(both, only = "z")$pointwise), c("z[1]", "z[2]"))
  expect_match(message_of(loo::loo(quietly(fit_groups(prior = TRUE)))), "`prior`")
})
