skip_without_forge()

test_that("draws have the chains, names and figures of the summary", {
  fit <- fit_groups(chains = 3)
  draws <- posterior::as_draws(fit)
  expect_s3_class(draws, "draws_array")
  expect_identical(dim(draws), c(1000L, 3L, 3L))
  found <- posterior::summarise_draws(draws, "mean", "ess_bulk", r_hat = posterior::rhat)
  expect_identical(found$variable, rownames(summary(fit)))
  for (name in c("mean", "ess_bulk", "r_hat")) {
    expect_equal(as.numeric(found[[name]]), summary(fit)[[name]], tolerance = 1e-3)
  }
  forms <- list(
    draws_df = posterior::as_draws_df, draws_matrix = posterior::as_draws_matrix,
    draws_list = posterior::as_draws_list, draws_rvars = posterior::as_draws_rvars
  )
  for (form in names(forms)) {
    expect_s3_class(forms[[form]](fit), form)
    expect_equal(posterior::as_draws_array(forms[[form]](fit)), draws)
  }
})

test_that("the sampler's columns are there on request", {
  fit <- fit_groups()
  draws <- posterior::as_draws_df(fit, sampler = TRUE)
  a <- c(a = draws$`a[a]`[[9]], b = draws$`a[b]`[[9]], c = draws$`a[c]`[[9]])
  density <- sum(dnorm(a, 0, 2, log = TRUE), dnorm(groups$y, a[groups$g], log = TRUE))
  expect_equal(draws$lp__[[9]], density)
  rvars <- posterior::as_draws_rvars(fit, sampler = TRUE)
  expect_identical(as.vector(posterior::draws_of(rvars$lp__)), draws$lp__)
})

test_that("an rvar has its labels, whatever is in them", {
  model <- "
    data g: index(J)[J]
    data h: index(K)[K]
    data x: real[J, K]
    data _none: real[M] from \"none\"
    param empty: real[M] ~ normal(0, 1)
    param m: real[J, K] ~ normal(x, 0.01)
    output first = m[1]
  "
  labels <- list(c("z, y", "a]"), c("10", "[2", "\"b\""))
  x <- matrix(as.numeric(1:6), 2, dimnames = labels)
  data <- list(g = labels[[1]], h = labels[[2]], x = x, none = numeric())
  fit <- forge_sample(model, data, seed = 1)
  rvars <- posterior::as_draws_rvars(fit)
  expect_equal(mean(rvars$m), x, tolerance = 1e-3)
  expect_equal(c(mean(rvars$first)), x[1, ], tolerance = 1e-3)
  expect_length(rvars$empty, 0)
  expect_identical(posterior::nchains(rvars), 4L)
})

test_that("cmdstanr reads the chain files, thinned or not", {
  skip_if_not_installed("cmdstanr")
  for (thin in c(1, 3)) {
    fit <- quietly(fit_groups(thin = thin, max_depth = 2))
    files <- list.files(fit$folder, "^chain-", full.names = TRUE)
    stan <- suppressMessages(cmdstanr::as_cmdstan_fit(files))
    own <- posterior::as_draws_array(fit, sampler = TRUE)
    expect_identical(dim(stan$draws("a")), c(as.integer(ceiling(1000 / thin)), 4L, 3L))
    expect_equal(as.vector(stan$draws("a")), as.vector(posterior::as_draws(fit)))
    expect_equal(as.numeric(stan$summary("a", "mean")$mean), summary(fit)$mean)
    expect_equal(stan$sampler_diagnostics()[, , "energy__"], own[, , "energy__"])
    hits <- unname(colSums(unclass(own)[, , "treedepth__"] == 2))
    expect_gt(sum(hits), 0)
    expect_equal(stan$diagnostic_summary(quiet = TRUE)$num_max_treedepth, hits)
  }
})
