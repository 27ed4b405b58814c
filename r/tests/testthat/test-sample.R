skip_without_forge()

test_that("a fit has the closed form's mean and sd, and no warning", {
  fit <- expect_silent(fit_groups())
  found <- summary(fit)
  expect_identical(rownames(found), c("a[a]", "a[b]", "a[c]"))
  written <- jsonlite::read_json(file.path(fit$folder, "summary.json"))
  expect_identical(as.list(found["a[b]", ]), written$variables[["a[b]"]])
  expect_near(found$mean, groups_posterior()$mean, 0.03)
  expect_near(found$sd, groups_posterior()$sd, 0.02)
  expect_output(print(fit), "4 chains of 1000 posterior draws, with seed 1.*a\\[c\\].*no warnings")
  expect_output(print(fit, max_rows = 1), "2 more rows")
})

test_that("a seed gives the command line's draws, from paths that a shell would trip on", {
  folder <- file.path(withr::local_tempdir(), "it's a $(folder); --out")
  dir.create(folder)
  withr::local_dir(folder)
  writeLines(groups_model, "-my model.bfm")
  writeLines(c("g,y", sprintf("%s,%.17g", groups$g, groups$y)), "my rows.csv")
  command_line(
    "run", "./-my model.bfm", "--data", "my rows.csv", "--out", "shell", "--seed", "4294967296",
    "--target-accept", "0.9", "--chains", "2"
  )
  wanted <- chain_bytes("shell")
  expect_length(wanted, 2)
  forms <- list(groups, as.list(groups), "my rows.csv", list(groups["g"], list(y = groups$y)))
  for (data in forms) {
    fit <- forge_sample(
      "-my model.bfm", data, seed = 2^32, target_accept = 0.9, chains = 2, out = "-r", force = TRUE
    )
    expect_identical(chain_bytes(fit$folder), wanted)
  }
})

test_that("seeds keep all their digits, and R's generator is left alone", {
  seed_of <- function(seed) quietly(fit_groups(seed = seed, draws = 1, warmup = 0))$seed
  withr::local_seed(1)
  state <- .Random.seed
  expect_identical(seed_of(1e5), "100000")
  expect_identical(seed_of(2^63), "9223372036854775808")
  expect_identical(seed_of("18446744073709551615"), "18446744073709551615")
  expect_identical(.Random.seed, state)
})

test_that("`keep`, `thin`, `prior` and `init` reach the sampler", {
  model <- c("param a ~ normal(0, 1)", "param b: real[2] ~ normal(0, 1)", "output c = 2 * a")
  fit <- forge_sample(model, keep = c("c", "a"), thin = 3, seed = 1, prior = FALSE, init = list())
  expect_identical(dim(posterior::as_draws(fit)), c(334L, 4L, 2L))
  expect_named(posterior::as_draws_rvars(fit), c("a", "c"))
  expect_near(summary(fit_groups(prior = TRUE))$sd, c(2, 2, 2), 0.15)

  wells <- c("param x", "target += -50 * (abs(x) - 5)^2")
  mean_from <- function(x) summary(quietly(forge_sample(wells, init = list(x = x), seed = 1)))$mean
  expect_near(c(mean_from(-5), mean_from(5)), c(-5, 5), 0.02)
})

test_that("a run that stops is unfinished, and resumes to the draws of an unbroken one", {
  out <- withr::local_tempfile()
  stopped <- expect_warning(
    fit <- fit_groups(out = out, stop_after = 1600), "`stop_after`.*`out = .*resume = TRUE`"
  )
  expect_identical(stopped$code, "stopped")
  expect_output(print(fit), "unfinished")
  expect_identical(posterior::niterations(posterior::as_draws(fit)), 600L)
  fit <- fit_groups(out = out, resume = TRUE)
  expect_true(fit$finished)
  expect_identical(chain_bytes(out), chain_bytes(fit_groups()$folder))
  expect_length(list.files(out, "^r-data-"), 1)
})

test_that("a run with no draws yet prints, and has no draws to give", {
  fit <- quietly(fit_groups(stop_after = 10))
  expect_output(print(fit), "0 posterior draws.*unfinished")
  expect_match(message_of(posterior::as_draws(fit)), "no draws yet")
})

test_that("a saved run predicts in a later session, wherever its folder has gone", {
  withr::local_dir(withr::local_tempdir())
  wanted <- predict(fit_groups(out = "runs/one"), draws = 8)
  file.rename("runs/one", "moved run")
  code <- "saveRDS(predict(forge::forge_load('moved run'), draws = 8), 'found.rds')"
  processx::run(file.path(R.home("bin"), "Rscript"), c("-e", code), env = later_session())
  expect_identical(readRDS("found.rds"), wanted)
})

test_that("a refused run leaves the folder as it was", {
  out <- withr::local_tempfile()
  fit <- fit_groups(out = out)
  contents <- function() tools::md5sum(list.files(out, recursive = TRUE, full.names = TRUE))
  before <- contents()
  other <- transform(groups, y = -y)
  expect_match(message_of(fit_groups(other, out = out)), "`resume`.*`force`.*`out`")
  expect_match(message_of(fit_groups(other, out = out, resume = TRUE)), "data have changed")
  expect_match(message_of(fit_groups(other["g"], out = out, force = TRUE)), "`y` is not in")
  expect_identical(contents(), before)
  expect_length(list.files(out, "^r-data-"), 1)

  replaced <- fit_groups(other, out = out, force = TRUE)
  expect_length(list.files(out, "^r-data-"), 1)
  expect_near(mean(predict(replaced)[, "y[1]"]), -groups_posterior()$mean[[1]], 0.08)
  expect_match(message_of(posterior::as_draws(fit)), "has been replaced")
})

test_that("a refused run makes no folder", {
  parent <- withr::local_tempdir()
  expect_error(fit_groups(groups["g"], out = file.path(parent, "a", "b")), class = "forge_error")
  expect_identical(list.files(parent, all.files = TRUE, no.. = TRUE), character())
  expect_true(dir.exists(parent))
})

test_that("progress counts the draws", {
  shown <- capture_messages(suppressWarnings(
    fit_groups(draws = 1e8, thin = 100, time_limit = 1, progress = TRUE)
  ))
  counts <- regmatches(shown, regexpr("[0-9]+(?= of 4000000 draws)", shown, perl = TRUE))
  expect_gt(length(counts), 0)
  expect_false(is.unsorted(as.numeric(counts)))
})

test_that("an interrupt ends the run, with a checkpoint and its data", {
  withr::local_dir(withr::local_tempdir())
  writeLines(groups_model, "model.bfm")
  code <- paste(
    "forge::forge_sample('model.bfm', list(g = 1:2, y = 3:4),",
    "draws = 1e9, thin = 1e3, out = 'fit')"
  )
  session <- processx::process$new(
    file.path(R.home("bin"), "Rscript"), c("-e", code), env = later_session(), cleanup_tree = TRUE
  )
  withr::defer(session$kill_tree())
  deadline <- Sys.time() + 60
  while (!isTRUE(file.size("fit/chain-1.csv") > 2000) && Sys.time() < deadline) Sys.sleep(0.05)
  session$interrupt()
  expect_false(session$wait(30000)$is_alive())
  expect_length(session$kill_tree(), 0)
  expect_true(file.exists("fit/checkpoint"))
  expect_identical(ncol(quietly(predict(forge_load("fit"), draws = 1))), 2L)
})

test_that("a walker model gives its energy and parameters, and refuses the rest", {
  # The harmonic oscillator's ground state has a = 1/2, an energy of 1/2, and a variance of 1/2.
  model <- "
    walker x: real
    param a: real(lower = 0) = 0.8
    wavefunction -a * x^2
    potential x^2 / 2
    output square = x^2
  "
  fit <- forge_sample(model, walkers = 512, steps = 100, seed = 1)
  expect_identical(dimnames(summary(fit)), list(c("energy", "square"), c("mean", "mcse")))
  expect_near(summary(fit)$mean, c(0.5, 0.5), 0.02)
  expect_near(fit$parameters$a, 0.5, 1e-3)
  expect_output(print(fit), "200 steps of 512 walkers.*energy.*a = 0.5")
  again <- forge_sample(model, init = fit$parameters, walkers = 512, steps = 0, seed = 2)
  expect_near(summary(again)["energy", "mean"], 0.5, 1e-4)
  for (method in c(predict, loo::loo, posterior::as_draws, posterior::as_draws_rvars)) {
    expect_match(message_of(method(fit)), "walker model")
  }
})
