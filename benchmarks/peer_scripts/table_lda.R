# Fit a table and predict its rows. Usage: Rscript table_lda.R TABLE.csv
rows <- read.csv(commandArgs(trailingOnly = TRUE)[1])
fit <- MASS::lda(class ~ ., rows)
print(table(predict(fit, rows)$class))
