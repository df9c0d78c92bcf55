# Writes working.tsv. From the repository's root: Rscript tests/expected/working.R
contest <- read.delim("tests/expected/contest.tsv")[1:20, c("na", "nt", "ng")]
drought <- read.csv("data/drought.csv")
sets <- list(
  contest = list(contest, rep(c("A", "B"), each = 10)),
  drought = list(drought[setdiff(names(drought), c("id", "class"))], drought$class),
  iris = list(iris[1:4], iris$Species)
)
rows <- lapply(names(sets), function(name) {
  x <- as.matrix(sets[[name]][[1]]); g <- factor(sets[[name]][[2]])
  n <- as.vector(table(g)); p <- ncol(x); k <- length(n)
  fit <- manova(x ~ g)
  wilks <- summary(fit, test = "Wilks")$stats[1, ]
  trace <- summary(fit, test = "Hotelling-Lawley")$stats[1, ]
  pooled <- crossprod(residuals(fit)) / (sum(n) - k)
  own <- sapply(levels(g), function(class) log(det(cov(x[g == class, ]))))
  m <- (sum(n) - k) * log(det(pooled)) - sum((n - 1) * own)
  c <- (sum(1 / (n - 1)) - 1 / (sum(n) - k)) * (2 * p^2 + 3 * p - 1) / (6 * (p + 1) * (k - 1))
  df <- p * (p + 1) * (k - 1) / 2
  means <- rowsum(x, g) / n
  values <- list(
    wilks = wilks[c(2, 4, 5, 6)],
    hotelling = if (k == 2) c(trace[2] * (sum(n) - 2), trace[4:6]),
    box_m = c(m, df, pchisq(m * (1 - c), df, lower.tail = FALSE)),
    pooled = pooled,
    first_covariance = cov(x[g == levels(g)[1], ]),
    distances = sqrt(mahalanobis(means, means[1, ], pooled))
  )
  values <- Filter(length, values)
  paste(name, names(values), sapply(values, function(v) paste(signif(v, 10), collapse = " ")), sep = "\t")
})
writeLines(unlist(rows), "tests/expected/working.tsv")
