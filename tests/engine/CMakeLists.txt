kimi_test(engine SOURCES plan_test.cc LIBRARIES kimi_engine)
