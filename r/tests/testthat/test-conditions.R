test_that("a missing executable is explained", {
  withr::local_options(forge.path = NULL)
  withr::local_envvar(FORGE = NA, PATH = withr::local_tempdir())
  expect_match(message_of(forge_load("fit")), "cannot find.*PATH.*forge.path.*FORGE")
  withr::local_envvar(FORGE = "no/such/file")
  expect_match(message_of(forge_load("fit")), "`FORGE` is \"no/such/file\"")
  withr::local_options(forge.path = tempdir())
  expect_match(message_of(forge_load("fit")), "`forge.path`.*not an executable")
})

skip_without_forge()

test_that("a fault in the model has its code and its excerpt, as written", {
  model <- c("param a ~ normal(0, 1)", "output b = 1 --a + sigma")
  error <- expect_error(forge_sample(model), class = "forge_error")
  expect_identical(error$code, "name::unknown")
  expect_match(conditionMessage(error), "[model:2:20]", fixed = TRUE)
  expect_match(conditionMessage(error), model[[2]], fixed = TRUE)
  expect_match(message_of(forge_sample("no such model.bfm")), "cannot read no such model.bfm")
  expect_match(message_of(forge_sample(1)), "`model` must be")
})

test_that("faults name arguments, and neither flags nor temporary files", {
  faults <- c(
    "`y` is not in `data`" = message_of(fit_groups(groups["g"])),
    "`data$rows`, row 2" = message_of(fit_groups(list(rows = data.frame(g = 1:2, y = c(1, NA))))),
    "list or path as `data`" = message_of(fit_groups(NULL)),
    "`init`" = message_of(fit_groups(init = list(b = 1))),
    "all chains share" = message_of(fit_groups(init = list(list(a = 1:3), list(a = 1:3)))),
    "`target_accept`" = message_of(fit_groups(target_accept = 2)),
    "`max_depth`" = message_of(fit_groups(max_dept = 2)),
    "`chains`" = message_of(fit_groups(chains = -1)),
    "`draws` must be" = message_of(fit_groups(draws = NA)),
    "`keep` names `b`" = message_of(fit_groups(keep = "b")),
    "`resume` needs `out`" = message_of(fit_groups(resume = TRUE)),
    "need names" = message_of(fit_groups(groups, 4)),
    "`newdata`" = message_of(predict(fit_groups(), list(g = "z")))
  )
  for (wanted in names(faults)) expect_match(faults[[wanted]], wanted, fixed = TRUE)
  expect_no_match(faults, "--[a-z]|Usage")
  expect_no_match(faults, tempdir(), fixed = TRUE)
})

test_that("the sampler's warnings are R's, and stay on the fit", {
  codes <- character()
  fit <- withCallingHandlers(fit_groups(draws = 20), forge_warning = function(warning) {
    codes <<- c(codes, warning$code)
    invokeRestart("muffleWarning")
  })
  expect_contains(codes, "low_ess")
  expect_identical(codes, fit$warnings$code)
  expect_output(print(fit), "Warning: .*`draws`")
})

test_that("warnings about the model and the data are R's", {
  model <- c("param s: real(lower = 0)", "log(s) ~ normal(0, 1)")
  warning <- expect_warning(forge_sample(model, seed = 1), "Jacobian", class = "forge_warning")
  expect_identical(warning$code, "lint::jacobian")
  holed <- rbind(groups, data.frame(g = "a", y = NA))
  expect_warning(fit <- fit_groups(holed, drop_missing = TRUE), "dropped 1 of 41 rows")
  expect_identical(chain_bytes(fit$folder), chain_bytes(fit_groups()$folder))
})

test_that("a folder that is gone, or holds no run, is an error", {
  fit <- fit_groups()
  unlink(fit$folder, recursive = TRUE)
  expect_match(message_of(predict(fit)), "is gone")
  expect_match(message_of(forge_load(withr::local_tempdir())), "run")
})
