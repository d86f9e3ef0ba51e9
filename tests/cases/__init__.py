"""Problems, oracles and faulty samplers that the studies share with the tests."""
