class_path: genpd.predictors.persistence.Persistence
