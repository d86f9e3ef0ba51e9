# lme4's fit of one formula to one CSV file, as JSON: Rscript mixed_models.R FILE FORMULA FAMILY
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
fit <- function() {
  if (arguments[3] == "gaussian") lmer(formula, data) else glmer(formula, data, arguments[3])
}
model <- fit()
spread <- VarCorr(model)[[1]]
cat(jsonlite::toJSON(digits = 10, list(
  names = names(fixef(model)),
  estimate = unname(fixef(model)),
  estimate_se = unname(sqrt(diag(as.matrix(vcov(model))))),
  covariance = matrix(spread, nrow(spread)),
  sigma = jsonlite::unbox(sigma(model)),
  lme4 = jsonlite::unbox(as.character(packageVersion("lme4"))),
  seconds = jsonlite::unbox(min(replicate(3, system.time(fit())[["elapsed"]])))
)))
