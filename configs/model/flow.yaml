class_path: genpd.predictors.motion.flow.Flow
